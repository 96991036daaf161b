#include "cli/bench.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>

#include "cli/commands.hpp"
#include "cli/results.hpp"
#include "formats/output.hpp"

namespace aicf::cli {
namespace {

void warn_of_faults(const harness::CaseResult& result, const harness::BenchOptions& options) {
  warn_of_faulty_variants(result.problem, result.variants);
  if (!result.error.empty()) {
    warn(result.error);
  } else if (!result.verified) {
    warn(result.problem + " was not verified, since its op has no reference");
  }
  const bool baseline_named = !options.baseline.empty() && options.baseline != harness::kNoBaseline;
  if (baseline_named && result.best() != nullptr && !result.speedup()) {
    warn(fmt::format("the baseline {} has no time for {}", options.baseline, result.problem));
  }
}

harness::CaseResult failed_case(const core::Problem& problem, Status status, const char* why) {
  const std::string text = to_string(problem.spec());
  return {.problem = text, .status = status, .error = text + ": " + why};
}

class BenchCommand : public Benchmark {
  Usage own_usage() override {
    return {
        "bench", "Race the variants against a baseline", arguments_.options(/*or_files=*/true),
        R"(The speedup compares the best variant outside the baseline plugin with the best inside it.
The default baseline is cublas, cudnn or blas where they fit, and otherwise bandwidth: a plain
sweep of as many bytes. For an op written in Python it is the reference, eager and compiled.
A variant that is wrong or crashes gets no time, and the exit code is then 1.

Examples:
  aicf bench gemm bf16:4096x4096 bf16:4096x4096.T
  aicf bench bench/workloads/gemm_decode.toml --only 'tensor_core/*' --html decode.html
  aicf bench Llama-3.1-8B/config.json
  aicf bench add f32:67108864 f32:67108864 --seconds 2 --json)"};
  }

  std::vector<Case> make_cases(const core::Registry& registry,
                               const core::Device& device) override {
    return arguments_.cases(registry, device);
  }

  ProblemArguments arguments_;
};

}  // namespace

void add_timer_options(std::vector<Option>& options, harness::TimerOptions& timer) {
  options.push_back(
      {"--seconds", &timer.seconds, "S",
       fmt::format("Timed rounds for each case; more is steadier (default: {})", timer.seconds)});
  options.push_back({"--seed", &timer.seed, "N", "Seed of the inputs and the order (default: 0)"});
}

Usage Benchmark::usage() {
  Usage usage = own_usage();
  usage.options.insert(
      usage.options.end(),
      {{"--baseline", &options_.baseline, "PLUGIN", "The plugin to compare with, or none"},
       {"--only", &options_.only, "GLOB", "Only these variants contend; may be repeated"},
       {"--html", &html_file_, "FILE", "Also write a page with speedups and a roofline"},
       {"--all", &all_, "", "Show every variant of every case, not only the best"}});
  add_timer_options(usage.options, options_.timer);
  return usage;
}

Status Benchmark::run(const CommonOptions& common) {
  const core::Context context(context_options(common));
  harness::validate(options_, *context.registry());
  const core::Device& device = present_device(common);
  const std::vector<Case> cases = make_cases(*context.registry(), device);
  std::optional<formats::Output> page;
  if (!html_file_.empty())
    page.emplace(html_file_, formats::OutputKind::kPage, files_of(common, cases));
  harness::Report report{.device = device.model(), .cases = {}};
  Status status = AICF_OK;
  bool device_lost = false;
  const Progress progress(cases.size());
  for (const auto& [problem, name, workload] : cases) {
    progress.show(report.cases.size(), to_string(problem.spec()));
    try {
      report.cases.push_back(harness::bench(context, problem, options_));
    } catch (const base::Error& error) {
      report.cases.push_back(failed_case(problem, error.status(), error.what()));
    } catch (const harness::DeviceLost& error) {
      report.cases.push_back(failed_case(problem, AICF_ERROR, error.what()));
      device_lost = true;
    }
    report.cases.back().name = name;
    progress.clear();
    if (!common.json && (all_ || cases.size() == 1)) print_case(report.cases.back());
    warn_of_faults(report.cases.back(), options_);
    status = worse(status, report.cases.back().status);
    for (const harness::VariantResult& variant : report.cases.back().variants) {
      if (is_fault(variant.standing.outcome)) status = worse(status, AICF_ERROR);
    }
    if (device_lost) break;
  }

  common.json ? print_report_json(report) : print_summary(report);
  if (page) {
    if (!device_lost) {
      report.sweep_bytes_per_second = harness::sweep_rate(context, device, options_.timer);
    }
    page->write(harness::html_report(report));
  }
  return status;
}

int run_benchmark(const std::string& name, std::unique_ptr<Benchmark> benchmark, int argc,
                  char** argv) {
  Program program{name, benchmark->usage().summary, {}, {}, {}};
  program.commands.push_back(std::move(benchmark));
  return run_program(program, argc, argv);
}

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace aicf::cli
