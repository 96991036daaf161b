#include "harness/check/check.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/plugin_source.hpp"
#include "cli/session.hpp"
#include "cli/terminal.hpp"
#include "formats/output.hpp"

namespace aicf::cli {
namespace {

constexpr const char* kDetails =
    R"(Each variant runs in a child process, on seeded cases, against its op's float64 reference and
the rules of the ABI. What cannot run here is reported as not checked. That fails the command if
the plugin is named or the variant is picked by --only, or if nothing at all was checked.

Examples:
  aicf check
  aicf check my_op.py kernel.cu
  aicf check ./my_kernel.so --junit report.xml
  aicf check ./my_kernel.so --workload model.toml --sanitize
  aicf check tensor_core --only '*/wgmma_*' --seed 7
  aicf check cpu --only cpu/add --case 'f32:3x129 f32:129' --data special)";

class CheckCommand : public Command {
 public:
  Usage usage() override {
    return {
        "check",
        "Prove plugins right, or show where they are wrong",
        {{"plugins", &options_.plugins, "PLUGIN",
          "Libraries, .py or .cu files, or plugin names (default: every enabled plugin), and "
          "workload files"},
         {"--only", &options_.only, "GLOB", "Check only the variants whose ids match"},
         {"--seed", &options_.seed, "N", "Decides the cases and their data (default: 0)"},
         {"--case", &options_.problem, "TEXT", "Run this one case: its operands and attributes"},
         {"--data", &data_, "KIND", "The kind of data for that case (default: noise)"},
         {"--workload", &options_.workloads, "FILE",
          "Also run the cases of this workload file; may be repeated"},
         {"--sanitize", &options_.sanitize, "",
          "Also run GPU variants under compute-sanitizer's memcheck and racecheck"},
         {"--quick", &options_.quick, "",
          "A few small cases in exact allocations, as memory checkers need"},
         {"--junit", &junit_, "FILE", "Also write the report as JUnit XML"},
         {"--allow-unchecked", &options_.allow_unchecked, "",
          "Succeed although named variants, or all, cannot run here"},
         {"--timeout", &options_.timeout_seconds, "SECONDS",
          "How long one step may take before it counts as a hang (default: 20)"},
         {"-j,--jobs", &jobs_, "N",
          "Child processes at a time (default: one for each core, up to 12)"}},
        kDetails};
  }

  Status run(const CommonOptions& common) override {
    std::optional<formats::Output> junit;
    if (!junit_.empty()) junit.emplace(junit_, formats::OutputKind::kTestReport, files_of(common));
    const harness::CheckReport report = check(common);
    fmt::print("{}", common.json ? harness::to_json(report) : harness::to_text(report));
    if (junit) junit->write(harness::to_junit(report));
    return report.ok() ? AICF_OK : AICF_ERROR;
  }

 private:
  harness::CheckReport check(const CommonOptions& common) {
    if (!data_.empty() && options_.problem.empty()) {
      throw base::Error(AICF_INVALID_ARGUMENT, "--data goes with --case");
    }
    if (!data_.empty()) options_.data = harness::data_kind_from_name(data_);
    const auto is_workload = [](const std::string& word) {
      return word.ends_with(".toml") || word.ends_with(".json");
    };
    std::ranges::copy_if(options_.plugins, std::back_inserter(options_.workloads), is_workload);
    std::erase_if(options_.plugins, is_workload);
    for (std::string& word : options_.plugins) {
      if (is_plugin_source(word)) word = build_plugin(word);
    }
    options_.manifest = common.manifest;
    options_.extra_files = common.plugins;
    options_.device = common.device;
    options_.jobs = jobs_;

    std::optional<Progress> progress;
    return harness::check_plugins(options_, [&](const harness::CheckProgress& counts) {
      if (!progress) progress.emplace(counts.total);
      progress->show(counts.done, fmt::format("checking variants, {} failed", counts.failed));
    });
  }

  harness::CheckOptions options_;
  std::string data_;
  std::string junit_;
  uint64_t jobs_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace aicf::cli
