#include "harness/gate/verdicts.hpp"

#include <fmt/core.h>

#include "core/gate/build.hpp"
#include "core/gate/client.hpp"
#include "harness/check/targets.hpp"
#include "loader/file_state.hpp"

namespace aicf::harness {
namespace {

/// A library that exports too much or stays in memory is untidy, and harms no call.
bool is_harmful(const Finding& finding) {
  return finding.rule != Rule::exports && finding.rule != Rule::unload;
}

core::GateVerdict::Outcome outcome_without_findings(const VariantReport& variant) {
  using enum core::GateVerdict::Outcome;
  if (variant.verdict() == Verdict::passed) return kPassed;
  switch (variant.obstacle) {
    // Every problem that uses the claim is verified before it is served.
    case Obstacle::unreached_claim: return kPassed;
    case Obstacle::no_op: return kNoOp;
    case Obstacle::no_reference: return kNoReference;
    case Obstacle::no_case: return kNoCase;
    case Obstacle::declined: return kDeclined;
    default: return kUndecided;
  }
}

bool is_the_gates_check(const CheckOptions& options) {
  return options.problem.empty() && !options.quick && options.seed == 0;
}

}  // namespace

core::GateVerdict gate_verdict_on(const VariantReport& variant,
                                  std::span<const Finding> plugin_findings, double timeout) {
  core::GateVerdict verdict{
      .name = variant.id, .fingerprint = variant.fingerprint, .sources = variant.op_sources};
  const std::span<const Finding> findings =
      variant.findings.empty() ? plugin_findings : variant.findings;
  auto finding = std::ranges::find_if(findings, [](const Finding& candidate) {
    return is_harmful(candidate) && candidate.cause == Cause::plugin;
  });
  if (finding == findings.end()) finding = std::ranges::find_if(findings, is_harmful);
  if (finding == findings.end()) {
    verdict.outcome = outcome_without_findings(variant);
    verdict.reason = variant.unchecked_reason;
    return verdict;
  }
  verdict.reason = fmt::format("[{}] {}", name_of(finding->rule), finding->message);
  if (!finding->problem.empty()) {
    verdict.reason += fmt::format(", in {} {}", variant.op, finding->problem);
  }
  if (finding->cause == Cause::plugin) verdict.outcome = core::GateVerdict::Outcome::kFailed;
  if (finding->cause == Cause::unknown) verdict.outcome = core::GateVerdict::Outcome::kError;
  verdict.hung_for = finding->rule == Rule::hang ? timeout : 0;
  return verdict;
}

void remember_verdicts(const CheckReport& report, const CheckOptions& options) {
  std::vector<core::GateVerdict> verdicts;
  for (const PluginReport& plugin : report.plugins) {
    const uint64_t content_hash = loader::hash_file(plugin.path);
    for (const VariantReport& variant : plugin.variants) {
      std::optional<core::GateVerdict> key = core::parse_verdict(variant.gate_key);
      if (!key || key->content_hash != content_hash) continue;  // it was rebuilt meanwhile
      core::GateVerdict verdict =
          decided(*key, gate_verdict_on(variant, plugin.findings, options.timeout_seconds));
      if (!verdict.is_lasting() || !(verdict.is_bar() || is_the_gates_check(options))) continue;
      core::GateRequest control{.timeout = options.timeout_seconds};
      if (variant.on_gpu) {
        if (options.device == "cpu" || core::Device::gpu_count() == 0) continue;
        control.device = gpu_for(options);
        verdict.device = core::Device::parse(control.device).model();
      }
      confirm_failure(verdict, control, {});
      verdicts.push_back(std::move(verdict));
    }
  }
  core::VerdictStore(cache_folder_for(options), {}, core::Log()).remember(verdicts);
}

}  // namespace aicf::harness
