#include <fmt/core.h>

#include <algorithm>

#include "cli/bench.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/results.hpp"
#include "formats/error.hpp"
#include "harness/data/buffers.hpp"
#include "platform/file.hpp"

namespace aicf::cli {
namespace {

constexpr const char* kExportDetails =
    R"(For each problem it races the Triton kernels of the .py plugins, and writes the winner as a cubin
and a description. The jit plugin serves those without Python, on every problem for which Triton
would have compiled the same code. For a GPU that is only described, the first that fits is taken.

Examples:
  aicf export gemm f16:4096x4096 f16:4096x4096 --plugin matmul.py -o kernels
  aicf export cases.toml --plugin matmul.py -o kernels --device sm_90)";

class ExportCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = arguments_.options(/*or_files=*/true);
    options.push_back({"-o,--output", &folder_, "FOLDER", "Where the files go", true});
    add_timer_options(options, timer_);
    return {"export", "Write Triton kernels for callers without Python", options, kExportDetails};
  }

  Status run(const CommonOptions& common) override {
    harness::validate(timer_);
    const core::Context context(context_options(common));
    const auto registry = context.registry();
    Json cases = Json::array();
    for (const Case& entry : arguments_.cases(*registry, core::Device::parse(common.device))) {
      const std::string problem = to_string(entry.problem.spec());
      const core::LoadedVariant& winner = winner_of(context, *registry, entry.problem);
      const std::string description = write(winner, entry.problem);
      cases.push_back({{"problem", problem}, {"variant", winner.id()}, {"file", description}});
      if (!common.json) print_line(fmt::format("{}: {} as {}", problem, winner.id(), description));
    }
    if (common.json) print_json({{"cases", std::move(cases)}});
    return AICF_OK;
  }

 private:
  const core::LoadedVariant& winner_of(const core::Context& context, const core::Registry& registry,
                                       const core::Problem& problem) const {
    std::vector<harness::Runner> runners = harness::runners_for(registry, problem);
    std::erase_if(runners, [](const harness::Runner& runner) {
      const base::ScriptServices* script = runner.variant->plugin().script();
      return script == nullptr || !script->can_export(&runner.variant->descriptor());
    });
    if (runners.empty()) {
      throw base::Error(
          AICF_NOT_IMPLEMENTED,
          fmt::format("no Triton kernel of a .py plugin takes {}; `aicf explain` says why",
                      problem.describe()));
    }
    if (!problem.device().is_present()) return *runners.front().variant;
    const harness::CaseResult race = harness::bench_runners(context, problem, runners, timer_);
    warn_of_faulty_variants(race.problem, race.variants);
    if (race.best() == nullptr) throw base::Error(race.status, race.error);
    return *registry.find_variant(race.best()->id);
  }

  [[nodiscard]] std::string write(const core::LoadedVariant& variant,
                                  const core::Problem& problem) const {
    const core::CallFrame frame(problem);
    harness::Message message;
    const AicfCall call = message.attach(frame.call());
    const Status status = variant.plugin().script()->export_variant(
        &variant.descriptor(), &call, platform::absolute_path(folder_).c_str());
    if (status == AICF_OK) return message.str();
    throw base::Error(status, fmt::format("cannot export {}: {}", variant.id(), message.str()));
  }

  ProblemArguments arguments_;
  harness::TimerOptions timer_;
  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace aicf::cli
