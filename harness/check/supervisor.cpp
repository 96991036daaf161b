#include "harness/check/supervisor.hpp"

#include <fmt/core.h>

#include <aicf/sdk/call.hpp>
#include <algorithm>
#include <utility>

#include "core/platform/child.hpp"
#include "formats/text.hpp"
#include "harness/check/protocol.hpp"
#include "loader/discovery.hpp"
#include "loader/image.hpp"
#include "loader/locations.hpp"

namespace aicf::harness {
namespace {

using core::ChildCommand;
using core::ChildEnd;

// Each step of shrinking a crash takes a new process, which on a GPU is slow.
constexpr int kShrinkStepsOnCpu = 24;
constexpr int kShrinkStepsOnGpu = 3;

/// All that one child said, and how it ended.
struct Transcript {
  PluginReport plugin{};
  std::vector<Finding> pending{};  // of the variant that had no verdict yet
  Step last_step{};
  std::optional<Finding> death{};
};

void replace_or_add(std::vector<Finding>& findings, Finding finding) {
  const auto known = std::ranges::find(findings, finding.rule, &Finding::rule);
  *(known != findings.end() ? known : findings.emplace(known)) = std::move(finding);
}

Finding death_of(const ChildEnd& end, const std::string& fault, const Step& step, double timeout) {
  Finding finding{.rule = Rule::crash, .problem = step.problem, .data = step.data};
  const std::string doing = step.doing.empty() ? "the checker's child" : step.doing;
  if (end.kind == ChildEnd::Kind::timed_out) {
    finding.rule = Rule::hang;
    finding.message = fmt::format("{} did not finish within {:g} s", doing, timeout);
  } else if (!fault.empty()) {
    finding.message = "the GPU faulted, which ruins the CUDA context: " + fault;
  } else {
    finding.message = doing + " " + end.describe();
    finding.killed_from_outside = end.killed_from_outside();
    if (doing == "supported" || doing == "prepare") {
      finding.notes.push_back(doing + " is given no tensor data, and must not read any");
    }
  }
  return finding;
}

Transcript run_job(const Job& job, const std::function<void(VariantReport)>& on_variant = {}) {
  // Blocking launches would look like a variant that synchronises.
  ChildCommand command{{loader::command_path(), "check", "--worker", encode(job)},
                       {"CUDA_LAUNCH_BLOCKING=0"},
                       std::chrono::duration<double>(job.options.timeout_seconds)};
  if (job.task == Task::lifecycle) command.environment.emplace_back("CUDA_VISIBLE_DEVICES=-1");

  Transcript transcript;
  std::string step = encode(Step{});
  std::string fault;
  bool done = false;
  const ChildEnd end = run_child(command, [&](std::string_view line) {
    const std::string_view about = line.substr(0, line.find(' '));
    const std::string_view text = line.substr(std::min(line.size(), about.size() + 1));
    if (about == topic::step) {
      step = text;
    } else if (about == topic::finding) {
      replace_or_add(transcript.pending, decode_finding(text));
    } else if (about == topic::variant) {
      VariantReport variant = decode_variant(text);
      variant.findings = std::exchange(transcript.pending, {});
      on_variant(std::move(variant));
    } else if (about == topic::plugin) {
      PluginReport plugin = decode_plugin(text);
      std::ranges::move(transcript.plugin.findings, std::back_inserter(plugin.findings));
      transcript.plugin = std::move(plugin);
    } else if (about == topic::fault) {
      fault = text;
    }
    done = done || about == topic::done;
  });
  transcript.last_step = decode_step(step);
  if (!done || !end.clean()) {
    transcript.death = death_of(end, fault, transcript.last_step, job.options.timeout_seconds);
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
    if (!death || death->rule != Rule::crash || death->problem.empty()) break;
    crash = std::move(*death);
  }
  return crash;
}

/// None if the file is damaged, which the child reports.
std::vector<std::string> extra_exports(const std::string& path) {
  std::vector<std::string> names;
  sdk::guarded(nullptr, 0, [&] { names = loader::platform::exported_symbols(path); });
  std::erase(names, loader::kEntryPoint);
  std::ranges::sort(names);
  return names;
}

bool is_between_variants(const Step& step) {
  return step.doing == "loading" || step.doing == "init" || step.doing == "shutdown" ||
         step.doing == "unloading";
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
  Transcript transcript = run_job({.task = Task::lifecycle, .path = path, .options = options});
  std::vector<Finding> findings = std::move(transcript.plugin.findings);
  if (transcript.death) findings.push_back(*transcript.death);
  if (std::vector<std::string> names = extra_exports(path); !names.empty()) {
    constexpr size_t kMostNames = 5;
    const size_t count = names.size();
    names.resize(std::min(count, kMostNames));
    findings.push_back({.rule = Rule::exports,
                        .message = fmt::format("it exports more than aicf_plugin_entry: {}{}",
                                               formats::join(names, ", "),
                                               count > kMostNames ? " and others" : ""),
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
    if (!death || variants.empty() || is_between_variants(transcript.last_step)) {
      if (death) findings.push_back(*death);
      while (!variants.empty()) conclude({.unchecked_reason = "the plugin did not start"});
    } else if (variants.size() == job.variants.size() || death->rule == Rule::hang) {
      if (death->rule == Rule::crash && !death->problem.empty() && !options.for_gate) {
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
