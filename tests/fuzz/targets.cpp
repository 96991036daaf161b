#include "fuzz/targets.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>

#include "formats/model_workload.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "formats/workload.hpp"
#include "loader/manifest.hpp"
#include "support/sample_op.hpp"

namespace aicf::fuzz {
namespace {

using namespace formats;

void require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

/// What `parse` returns, or nothing if it refuses.
template <class Parse>
auto attempt(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const sdk::Error& error) {
    require(error.status() == AICF_INVALID_ARGUMENT && *error.what() != '\0', "a refusal says why");
    return std::nullopt;
  }
}

/// Reads an array and writes it again.
std::string copy_npy(const std::string& file, AicfDtype dtype) {
  std::istringstream in(file);
  const TensorSpec spec = read_npy_layout(in, dtype);
  require(storage_of(spec).bytes < file.size(), "an array is smaller than its file");
  std::vector<std::byte> data(storage_of(spec).bytes);
  read_npy_data(in.seekg(0), dtype, data);
  std::ostringstream out;
  write_npy(out, describe(spec, data.data(), {}));
  return out.str();
}

}  // namespace

bool input(std::string_view bytes) {
  const auto problem = attempt([&] { return parse_sample("test.op", bytes); });
  const auto is_file = [](const TensorSpec& operand) { return !operand.path.empty(); };
  if (!problem || std::any_of(problem->operands.begin(), problem->operands.end(), is_file)) {
    return false;  // binding would read whatever files the bytes happen to name
  }
  require(parse_sample("test.op", to_sample(*problem)) == *problem, "a sample reads back");

  const AicfOpDesc& op = test::sample_op();
  const auto bound = attempt([&] { return formats::bind(*problem, op); });
  if (!bound) return false;
  const ProblemSpec shortest = unbind(*bound, op);
  const BoundProblem again = formats::bind(parse_sample("test.op", to_sample(shortest)), op);
  require(again.inputs == bound->inputs && unbind(again, op) == shortest, "a problem reads back");
  return true;
}

bool manifest(std::string_view bytes) {
  const auto parsed = attempt([&] { return loader::parse_manifest(bytes, "/m.toml"); });
  if (!parsed) return false;
  for (const loader::PluginEntry& plugin : parsed->plugins) {
    require(nlohmann::json::accept(plugin.options_json), "options are JSON");
  }
  for (const loader::VariantRule& rule : parsed->variants) {
    require(!rule.enabled || parsed->settings_of(rule.pattern).enabled_line > 0,
            "a glob matches its own text");
  }
  return true;
}

bool model_config(std::string_view bytes) {
  const ModelTarget target{90, {"aicf.experts", "aicf.project", "aicf.quantize"}};
  const auto cases = attempt([&] { return parse_model_workload(bytes, "config.json", target); });
  if (!cases) return false;
  require(parse_workload(format_workload(*cases), "/w.toml").size() == cases->size(),
          "a model's workload reads back");
  return true;
}

bool npy(std::string_view bytes) {
  bool accepted = false;
  for (const AicfDtype dtype : {AICF_DTYPE_NONE, AICF_BF16, AICF_F8E5M2}) {
    const auto copy = attempt([&] { return copy_npy(std::string(bytes), dtype); });
    require(!copy || copy_npy(*copy, dtype) == *copy, "an array reads back");
    accepted = accepted || copy;
  }
  return accepted;
}

bool safetensors(std::string_view bytes) {
  bool accepted = false;
  for (const auto& [name, dtype] : {std::pair("", AICF_DTYPE_NONE), std::pair("w", AICF_U4)}) {
    std::istringstream in{std::string(bytes)};
    const auto spec = attempt([&, n = name, d = dtype] { return seek_safetensor(in, n, d); });
    if (!spec) continue;
    const uint64_t start = in.tellg();
    require(start <= bytes.size() && storage_of(*spec).bytes <= bytes.size() - start,
            "a tensor lies within its file");
    accepted = true;
  }
  return accepted;
}

bool workload(std::string_view bytes) {
  const auto cases = attempt([&] { return parse_workload(bytes, "/w.toml"); });
  if (!cases) return false;
  const std::vector<WorkloadCase> again = parse_workload(format_workload(*cases), "/w.toml");
  const auto same = [](const WorkloadCase& a, const WorkloadCase& b) {
    return a.problem == b.problem && a.name == b.name && a.count == b.count;
  };
  require(std::equal(again.begin(), again.end(), cases->begin(), cases->end(), same),
          "a workload reads back");
  return true;
}

}  // namespace aicf::fuzz
