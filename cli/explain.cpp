#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"
#include "harness/race/report.hpp"

namespace aicf::cli {
namespace {

Json to_json(const core::Problem& problem, const core::Selection& selection) {
  Json candidates = Json::array();
  for (const core::Candidate& candidate : selection.candidates) {
    candidates.push_back({{"id", candidate.id},
                          {"fate", to_string(candidate.fate)},
                          {"reason", candidate.reason},
                          {"priority", candidate.priority > 0 ? Json(candidate.priority) : Json()},
                          {"time_us", or_null(candidate.time_us)}});
  }
  return {{"problem", to_string(problem.spec())},
          {"device", problem.device().name()},
          {"variant", selection.chosen() != nullptr ? Json(selection.chosen()->id) : Json()},
          {"rule", to_string(selection.rule)},
          {"candidates", std::move(candidates)}};
}

void print(const core::Problem& problem, const core::Selection& selection) {
  const core::Candidate* chosen = selection.chosen();
  print_line(fmt::format("{} on {}: {}", problem.describe(), problem.device().label(),
                         chosen != nullptr
                             ? fmt::format("{} (rule: {})", chosen->id, to_string(selection.rule))
                         : problem.is_empty() ? "it is empty, so nothing runs"
                                              : "no variant runs it"));
  Table table("llrl", "  ");
  for (const core::Candidate& candidate : selection.candidates) {
    table.add({candidate.id, std::string(to_string(candidate.fate)),
               candidate.time_us ? harness::format_seconds(*candidate.time_us * 1e-6) : "",
               candidate.reason});
  }
  table.print();
}

class ExplainCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = arguments_.options();
    options.push_back({"--variant", &variant_, "ID", "Explain a call that forces this variant"});
    return {
        "explain", "Show every candidate for a call, why it lost, and which rule chose", options,
        R"(Nothing is launched, so --device may also describe a GPU that is not here, such as sm_90.

Examples:
  aicf explain gemm bf16:16x4096 bf16:6144x4096.T
  aicf explain gemm f16:4095x4095 f16:4095x4095 --device sm_80 --json)"};
  }

  Status run(const CommonOptions& common) override {
    const core::Context context(context_options(common));
    const core::Problem problem =
        arguments_.problem(*context.registry(), core::Device::parse(common.device));
    const core::Selection selection = context.explain(problem, variant_);
    common.json ? print_json(to_json(problem, selection)) : print(problem, selection);
    return selection.chosen() != nullptr || problem.is_empty() ? AICF_OK : AICF_NOT_IMPLEMENTED;
  }

 private:
  ProblemArguments arguments_;
  std::string variant_;
};

}  // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

}  // namespace aicf::cli
