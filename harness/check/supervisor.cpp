#include "harness/check/supervisor.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <chrono>
#include <utility>

#include "formats/text.hpp"
#include "harness/check/limits.hpp"
#include "harness/check/protocol.hpp"
#include "harness/check/sanitizer.hpp"
#include "loader/discovery.hpp"
#include "loader/image.hpp"
#include "loader/source_file.hpp"

namespace aicf::harness {
namespace {

// Each step of shrinking a crash takes a new process, which on a GPU is slow.
constexpr int kShrinkStepsOnCpu = 24;
constexpr int kShrinkStepsOnGpu = 3;
constexpr double kSlowdownOfSanitizer = 15;

/// All that one worker said, and how it ended.
struct Transcript {
  PluginReport plugin{};
  std::vector<Finding> pending{};  // of the variant that had no verdict yet
  Step last_step{};
  std::optional<Finding> death{};
  std::string op_hang{};  // in place of that, if the op's own code is at fault
};

void replace_or_add(std::vector<Finding>& findings, Finding finding) {
  const auto known = std::ranges::find(findings, finding.rule, &Finding::rule);
  *(known != findings.end() ? known : findings.emplace(known)) = std::move(finding);
}

Finding finding_of(const core::WorkerDeath& death, const Step& last) {
  Finding finding{
      .rule = Rule::crash, .message = death.describe(), .problem = last.problem, .data = last.data};
  const std::string& doing = last.doing;
  if (death.hung_for > 0) {
    finding.rule = Rule::hang;
  } else if (!death.gpu_fault.empty()) {
    finding.message = "the GPU faulted, which ruins the CUDA context: " + death.gpu_fault;
  } else if (death.end.killed_from_outside()) {
    finding.cause = Cause::machine;
  } else if (doing.starts_with(step::fenced) &&
             death.end.kind == platform::ChildEnd::Kind::crashed) {
    // The same launch has just written nothing to the guard bands.
    finding.rule = Rule::bounds;
    finding.message = "launch reads " + doing.substr(step::fenced.size());
    finding.notes.emplace_back("that crashes wherever the next page is not mapped");
  } else if (doing == "supported" || doing == "prepare") {
    finding.notes.push_back(doing + " is given no tensor data, and must not read any");
  }
  if (doing == step::sparse) finding = as_past_limits(std::move(finding));
  return finding;
}

/// `tool` is a command that the worker runs under.
Transcript run_job(const Job& job, const std::function<void(VariantReport)>& on_variant = {},
                   const std::vector<std::string>& tool = {}) {
  // Blocking launches would look like a variant that synchronises.
  platform::ChildCommand command{tool, {"CUDA_LAUNCH_BLOCKING=0"}, job.task == Task::count};
  if (job.task == Task::lifecycle) command.environment.emplace_back("CUDA_VISIBLE_DEVICES=-1");

  Transcript transcript;
  const auto hear = [&](std::string_view about, core::Fields fields) {
    if (about == topic::finding) {
      replace_or_add(transcript.pending, decode_finding(fields.text()));
    } else if (about == topic::variant) {
      VariantReport variant = decode_variant(fields.text());
      variant.findings = std::exchange(transcript.pending, {});
      on_variant(std::move(variant));
    } else if (about == topic::plugin) {
      PluginReport plugin = decode_plugin(fields.text());
      std::ranges::move(transcript.plugin.findings, std::back_inserter(plugin.findings));
      transcript.plugin = std::move(plugin);
    }
  };
  core::WorkerProcess worker(core::WorkerRole::kCheck, std::move(command));
  const core::WorkerLimits limits{.silence = job.options.timeout_seconds};
  std::optional<core::WorkerDeath> death = worker.ask(to_fields(job), limits, hear);
  if (!death) death = worker.await_exit(limits);
  if (death) {
    transcript.last_step = last_step_of(*death);
    if (death->op_work.empty()) {
      transcript.death = finding_of(*death, transcript.last_step);
    } else {
      transcript.op_hang = death->describe() + ", in the case " + transcript.last_step.problem;
    }
  }
  return transcript;
}

Finding shrink_crash(Job job, bool on_gpu, Finding crash) {
  job.task = Task::shrink;
  job.variants.resize(1);
  for (int step = on_gpu ? kShrinkStepsOnGpu : kShrinkStepsOnCpu; step > 0; --step) {
    job.options.problem = crash.problem;
    job.options.data = crash.data;
    std::optional<Finding> death = run_job(job).death;
    if (!death || death->rule != crash.rule || death->problem.empty()) break;
    const bool is_smallest = death->problem == crash.problem && death->data == crash.data;
    crash = std::move(*death);
    if (is_smallest) break;
  }
  return crash;
}

void run_isolated_cases(Job job, VariantReport& variant) {
  for (const auto& [task, problem] : std::exchange(variant.isolated_cases, {})) {
    if (!variant.findings.empty()) return;
    job.task = task;
    job.options.problem = problem;
    Transcript transcript = run_job(job);
    variant.findings = std::move(transcript.pending);
    // The child of a vast case ends by touching memory that is not there.
    if (transcript.death && task != Task::count) {
      variant.findings.push_back(*transcript.death);
      variant.findings.back().needs_whole_check = true;
    }
    ++variant.cases;
    variant.failed_cases += variant.findings.size();
  }
}

void sanitize(Job job, VariantReport& variant) try {
  job.options.quick = true;
  job.options.workloads.clear();
  job.options.timeout_seconds *= kSlowdownOfSanitizer;
  for (const std::string_view tool : kSanitizerTools) {
    const Sanitizer sanitizer(tool);
    const Transcript transcript = run_job(job, [](const VariantReport&) {}, sanitizer.command());
    std::optional<Finding> finding = sanitizer.finding();
    if (!finding && !transcript.death) continue;
    if (!finding) throw base::Error(AICF_ERROR, "under it, " + transcript.death->message);
    if (transcript.death) {
      finding->problem = transcript.death->problem;
      finding->data = transcript.death->data;
    }
    return variant.findings.push_back(std::move(*finding));
  }
} catch (const base::Error& error) {
  variant.unchecked_reason = std::string("compute-sanitizer could not check it: ") + error.what();
  variant.obstacle = Obstacle::none;
}

/// What needs further children, for a variant that its own has found nothing wrong with.
void follow_up(const Job& job, VariantReport& variant) {
  const auto begun = std::chrono::steady_clock::now();
  run_isolated_cases(job, variant);
  if (job.options.sanitize && variant.on_gpu && variant.cases != 0 && variant.findings.empty()) {
    sanitize(job, variant);
  }
  variant.seconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - begun).count();
}

/// None if the file is damaged, which the child reports.
std::vector<std::string> extra_exports(const std::string& path) {
  std::vector<std::string> names;
  base::guarded(nullptr, 0, [&] { names = loader::os::exported_symbols(path); });
  std::erase(names, loader::kEntryPoint);
  std::ranges::sort(names);
  return names;
}

}  // namespace

PluginReport list_plugin(const std::string& path, const CheckOptions& options) {
  Transcript transcript = run_job({.task = Task::list, .path = path, .options = options});
  PluginReport plugin = std::move(transcript.plugin);
  plugin.path = path;
  if (plugin.name.empty()) plugin.name = loader::library_stem(path);
  if (transcript.death) plugin.findings.push_back(*transcript.death);
  return plugin;
}

std::vector<Finding> check_lifecycle(const std::string& path, const CheckOptions& options) {
  if (loader::is_source_file(path)) return {};  // its library is aicf's own
  Transcript transcript = run_job({.task = Task::lifecycle, .path = path, .options = options});
  std::vector<Finding> findings = std::move(transcript.plugin.findings);
  if (transcript.death) findings.push_back(*transcript.death);
  if (std::vector<std::string> names = extra_exports(path); !names.empty()) {
    constexpr size_t kMostNames = 5;
    const size_t count = names.size();
    names.resize(std::min(count, kMostNames));
    findings.push_back(
        {.rule = Rule::exports,
         .message = fmt::format("it exports more than aicf_plugin_entry: {}{}",
                                base::join(names, ", "), count > kMostNames ? " and others" : ""),
         .notes = {"make them static, or build with aicf_add_plugin()"}});
  }
  return findings;
}

std::vector<Finding> check_variants(const std::string& path, std::span<VariantReport> variants,
                                    const CheckOptions& options,
                                    const std::function<void(const VariantReport&)>& on_verdict) {
  const auto conclude = [&](VariantReport result) {
    VariantReport& variant = variants.front();
    result.id = variant.id;
    result.op = variant.op;
    result.on_gpu = variant.on_gpu;
    result.gate_key = variant.gate_key;
    if (result.fingerprint.empty()) result.fingerprint = variant.fingerprint;
    follow_up({Task::check, path, {variant.id}, options}, result);
    variant = std::move(result);
    variants = variants.subspan(1);
    on_verdict(variant);
  };
  std::vector<Finding> findings;
  while (!variants.empty()) {
    Job job{.task = Task::check, .path = path, .options = options};
    for (const VariantReport& variant : variants) job.variants.push_back(variant.id);
    Transcript transcript = run_job(job, conclude);
    std::ranges::move(transcript.plugin.findings, std::back_inserter(findings));

    std::optional<Finding>& death = transcript.death;
    if (!transcript.op_hang.empty()) {
      // Each other variant of the op would wait as long.
      for (const std::string op = variants.front().op; !variants.empty() && variants[0].op == op;) {
        conclude({.unchecked_reason = transcript.op_hang});
      }
    } else if (!death || variants.empty() || transcript.last_step.is_of_plugin) {
      if (death) findings.push_back(*death);
      while (!variants.empty()) conclude({.unchecked_reason = "the plugin did not start"});
    } else if (variants.size() == job.variants.size() || death->rule == Rule::hang) {
      if (death->rule != Rule::hang && !death->problem.empty() && !death->needs_whole_check &&
          !options.for_gate) {
        death = shrink_crash(job, variants.front().on_gpu, *death);
      }
      transcript.pending.push_back(*death);
      conclude({.cases = transcript.last_step.cases, .findings = transcript.pending});
    }
    // Otherwise an earlier variant may have done the damage, so this one starts afresh.
  }
  return findings;
}

}  // namespace aicf::harness
