#include "core/gate/request.hpp"

#include "core/model/device.hpp"
#include "formats/error.hpp"
#include "formats/text.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kTag = "aicf-gate-3";

}  // namespace

std::string GateRequest::options_of(std::string_view plugin) const {
  for (const auto& [name, json] : options) {
    if (name == plugin || name == "*") return json;
  }
  return "{}";
}

std::string to_fields(const GateRequest& request) {
  std::string fields = fields_of(
      {kTag, number_text(request.task), formats::real_text(request.timeout), request.device,
       request.file, request.plugin_folder, request.manifest_folder, request.cache_folder,
       request.problem, number_text(request.call_flags), request.fingerprint, request.manifest});
  append_list(fields, request.other_files);
  append_list(fields, request.variants);
  for (const auto& [name, json] : request.options) append_fields(fields, {name, json});
  return fields;
}

GateRequest read_gate_request(Fields fields) {
  if (fields.raw() != kTag) formats::reject("bin/aicf is not of the same version as the library");
  GateRequest request{.task = fields.choice<GateTask>(),
                      .timeout = fields.number<double>(),
                      .device = fields.text(),
                      .file = fields.text(),
                      .plugin_folder = fields.text(),
                      .manifest_folder = fields.text(),
                      .cache_folder = fields.text(),
                      .problem = fields.text(),
                      .call_flags = fields.number<uint32_t>(),
                      .fingerprint = fields.text(),
                      .manifest = fields.text(),
                      .other_files = fields.list(),
                      .variants = fields.list()};
  while (!fields.rest().empty()) request.options.push_back({fields.text(), fields.text()});
  return request;
}

std::string first_gpu_model() {
  return Device::gpu_count() == 0 ? "none" : Device::of({AICF_DEVICE_CUDA, 0}).model();
}

}  // namespace aicf::core
