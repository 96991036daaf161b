#include <fmt/core.h>

#include <aicf/base/error.hpp>

#include "cli/bench.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/results.hpp"
#include "harness/race/tuner.hpp"

namespace aicf::cli {
namespace {

std::optional<double> winning_time_us(const core::TuningEntry& entry) {
  const core::Timing* timing = entry.find(entry.winner);
  return timing != nullptr ? std::optional(timing->time_us) : std::nullopt;
}

std::string describe(const harness::TuneResult& result) {
  const core::TuningEntry& entry = result.entry;
  if (entry.winner.empty()) return "it is empty, so there is nothing to tune";
  std::string how =
      result.raced.empty() ? "up to date" : fmt::format("best of {}", result.raced.size());
  if (result.is_bucket_mate) how = "as for " + entry.problem;
  for (const harness::VariantResult& variant : result.raced) {
    if (variant.standing.outcome == harness::Outcome::skipped) how += "; skipped " + variant.id;
  }
  if (!result.previous_winner.empty() && result.previous_winner != entry.winner) {
    how += "; was " + result.previous_winner;
  }
  return fmt::format("{}, {} ({})", entry.winner,
                     harness::format_seconds(*winning_time_us(entry) * 1e-6), how);
}

Json to_json(const std::string& problem, const harness::TuneResult& result,
             const std::string& error) {
  Json raced = Json::array();
  for (const harness::VariantResult& variant : result.raced) raced.push_back(variant.id);
  return {{"problem", problem},
          {"variant", or_null(result.entry.winner)},
          {"time_us", or_null(winning_time_us(result.entry))},
          {"previous_variant", or_null(result.previous_winner)},
          {"raced", std::move(raced)},
          {"stored", result.stored && !result.entry.winner.empty()},
          {"error", or_null(error)}};
}

class TuneCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = arguments_.options(/*or_files=*/true);
    options.push_back({"--again", &options_.again, "", "Also retime what is up to date"});
    add_timer_options(options, options_.timer);
    return {
        "tune", "Race the variants and store the winners", options,
        R"(Only a variant whose result is right can win. Each winner is stored as soon as it is known, so
an interrupted run resumes where it stopped. Only new and rebuilt variants are timed again.

Examples:
  aicf tune gemm bf16:16x4096 bf16:6144x4096.T
  aicf tune Llama-3.1-8B/config.json
  AICF_RECORD=model.toml ./my_program && aicf tune model.toml)"};
  }

  Status run(const CommonOptions& common) override {
    harness::validate(options_.timer);
    const core::Context context(context_options(common));
    const core::Device& device = present_device(common);
    const std::vector<Case> problems = arguments_.cases(*context.registry(), device);
    const Progress progress(problems.size());
    Json cases = Json::array();
    Status status = AICF_OK;
    for (const Case& entry : problems) {
      const core::Problem& problem = entry.problem;
      const std::string name = to_string(problem.spec());
      progress.show(cases.size(), name);
      harness::TuneResult result;
      std::string failure;
      try {
        result = harness::tune(context, problem, options_);
        result.require_winner();
      } catch (const base::Error& error) {
        failure = error.what();
        status = worse(status, error.status());
      }
      progress.clear();
      cases.push_back(to_json(name, result, failure));
      if (!result.stored) status = AICF_ERROR;  // the cache has said why
      if (!failure.empty()) {
        warn(failure);
        continue;
      }
      warn_of_faulty_variants(name, result.raced);
      if (!common.json) {
        print_line(
            fmt::format("[{}/{}] {}: {}", cases.size(), problems.size(), name, describe(result)));
        std::fflush(stdout);
      }
    }
    if (common.json) {
      print_json({{"device", device.model()},
                  {"cache", or_null(context.tuning().path())},
                  {"cases", std::move(cases)}});
    }
    return status;
  }

 private:
  ProblemArguments arguments_;
  harness::TuneOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() { return std::make_unique<TuneCommand>(); }

}  // namespace aicf::cli
