#include "core/gate/request.hpp"

#include <array>

#include "core/model/device.hpp"
#include "core/store/line_format.hpp"
#include "formats/error.hpp"
#include "formats/text.hpp"
#include "loader/locations.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kTag = "aicf-gate-2";

}  // namespace

std::string GateRequest::options_of(std::string_view plugin) const {
  for (const auto& [name, json] : options) {
    if (name == plugin || name == "*") return json;
  }
  return "{}";
}

platform::ChildCommand command_for(const GateRequest& request) {
  std::string fields;
  append_fields(
      fields, {std::to_string(static_cast<int>(request.task)), formats::real_text(request.timeout),
               request.device, request.file, request.plugin_folder, request.manifest_folder,
               request.cache_folder, request.problem, request.manifest});
  for (const std::string& file : request.other_files) append_fields(fields, {"file", file});
  for (const auto& [name, json] : request.options) append_fields(fields, {"options", name, json});
  for (const std::string& id : request.variants) append_fields(fields, {"variant", id});
  return {.arguments = {loader::command_path(), "check", "--gate", seal_line(kTag, fields)},
          .quiet = true};
}

GateRequest parse_gate_request(std::string_view text) {
  std::optional<Fields> fields = unseal_line(kTag, text);
  if (!fields) formats::reject("--gate is for the aicf library of this very version");
  GateRequest request{static_cast<GateTask>(fields->number<int>(fields->raw())),
                      fields->number<double>(fields->raw()),
                      fields->text(),
                      fields->text(),
                      fields->text(),
                      fields->text(),
                      fields->text(),
                      fields->text(),
                      fields->text()};
  while (!fields->rest().empty()) {
    const std::string_view kind = fields->raw();
    std::string value = fields->text();
    if (kind == "options") {
      request.options.emplace_back(std::move(value), fields->text());
    } else {
      (kind == "file" ? request.other_files : request.variants).push_back(std::move(value));
    }
  }
  return request;
}

std::string to_line(const ProblemRequest& request) {
  std::string fields;
  append_fields(fields, {request.variant, request.fingerprint, request.sample,
                         std::to_string(request.call_flags)});
  return fields;
}

ProblemRequest parse_problem_request(std::string_view line) {
  Fields fields(line);
  return {fields.text(), fields.text(), fields.text(), fields.number<uint32_t>(fields.raw())};
}

std::string first_gpu_model() {
  return Device::gpu_count() == 0 ? "none" : Device::of({AICF_DEVICE_CUDA, 0}).model();
}

bool blames_machine(std::string_view message) {
  // As CUDA, cuBLAS, the C library and the C++ library put it.
  constexpr std::array<std::string_view, 11> kPhrases{
      "out of memory", "ALLOC_FAILED",        "NOT_INITIALIZED",        "busy",
      "uncorrectable", "bad_alloc",           "bad allocation",         "Cannot allocate memory",
      "No space left", "Too many open files", "temporarily unavailable"};
  return std::ranges::any_of(kPhrases, [&](std::string_view phrase) {
    return message.find(phrase) != std::string_view::npos;
  });
}

}  // namespace aicf::core
