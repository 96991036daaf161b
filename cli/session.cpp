#include "cli/session.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>
#include <set>

#include "core/model/workloads.hpp"
#include "formats/error.hpp"

namespace aicf::cli {
namespace {

bool names_workload(const std::string& word) {
  return word.ends_with(".toml") || formats::names_model(word);
}

void add_cases(std::vector<Case>& all, const std::string& file, const core::Registry& registry,
               const core::Device& device) {
  const std::vector<formats::WorkloadCase> cases = core::read_cases(file, registry, device);
  if (cases.empty()) throw base::Error(AICF_INVALID_ARGUMENT, file + " has no [[case]]");
  for (const formats::WorkloadCase& entry : cases) {
    all.push_back(
        {formats::within(entry.where, [&] { return registry.problem(entry.problem, device); }),
         entry.name, file});
  }
}

}  // namespace

core::ContextOptions context_options(const CommonOptions& common) {
  return {.manifest = common.manifest, .plugin_files = common.plugins};
}

const core::Device& present_device(const CommonOptions& common) {
  const core::Device& device = core::Device::parse(common.device);
  if (!device.is_present()) {
    throw base::Error(AICF_INVALID_ARGUMENT,
                      "nothing can run on " + device.name() +
                          ", which only describes a GPU for `explain`; use cpu, cuda or cuda:N");
  }
  return device;
}

std::vector<std::string> files_of(const CommonOptions& common, std::span<const Case> cases) {
  std::set<std::string> files(common.plugins.begin(), common.plugins.end());
  files.insert(common.manifest);
  for (const Case& entry : cases) {
    files.insert(entry.workload);
    for (const auto& input : entry.problem.inputs()) files.insert(input ? input->path : "");
  }
  files.erase("");
  return {files.begin(), files.end()};
}

std::vector<Option> ProblemArguments::options(bool or_files) {
  return {{"problem", &words, or_files ? "OP INPUT... | FILE..." : "OP INPUT...",
           or_files ? "An op and its inputs, workload files, or a model's config.json"
                    : "An op and its inputs",
           true},
          {"--attr", &attributes, "NAME=VALUE", "An attribute of the op; may be repeated"}};
}

core::Problem ProblemArguments::problem(const core::Registry& registry,
                                        const core::Device& device) const {
  formats::ProblemSpec spec =
      words.size() == 1 ? formats::parse_line(words.front())
                        : formats::parse_problem(words.front(), std::span(words).subspan(1));
  for (const std::string& text : attributes) {
    spec.attributes.push_back(formats::parse_attribute(text));
  }
  return registry.problem(spec, device);
}

std::vector<Case> ProblemArguments::cases(const core::Registry& registry,
                                          const core::Device& device) const {
  // A lone word that is no op is a file, whatever it is called: every op takes an input.
  const std::string& first = words.front();
  const size_t op_end = first.ends_with(')') ? first.find('(') : first.size();
  const bool files =
      !registry.find_op(first.substr(0, op_end)) && (words.size() == 1 || names_workload(first));
  if (!files) return {{problem(registry, device)}};
  const auto other = std::find_if_not(words.begin() + 1, words.end(), names_workload);
  if (!attributes.empty() || other != words.end()) {
    formats::reject(
        "{} does not go with a workload file or a model, whose cases have their own `attrs`",
        attributes.empty() ? base::quote(*other) : "--attr");
  }
  std::vector<Case> all;
  for (const std::string& file : words) add_cases(all, file, registry, device);
  return all;
}

Status worse(Status a, Status b) {
  return a == AICF_ERROR || b == AICF_ERROR ? AICF_ERROR : std::max(a, b);
}

std::string bar_on(const core::LoadedVariant& variant, const core::Context& context) {
  if (variant.descriptor().device_kind != AICF_DEVICE_CUDA) {
    return context.bar_on(variant, core::Device::cpu());
  }
  for (int index = 0; index < core::Device::gpu_count(); ++index) {
    std::string bar = context.bar_on(variant, core::Device::of({AICF_DEVICE_CUDA, index}));
    if (!bar.empty()) return bar;
  }
  return {};
}

}  // namespace aicf::cli
