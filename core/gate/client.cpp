#include "core/gate/client.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>

#include "loader/locations.hpp"

namespace aicf::core {
namespace {

using Outcome = GateVerdict::Outcome;

/// Loading may take this many time limits, if the plugin logs its progress.
constexpr double kMostLoadingSteps = 10;
/// The checker's own workers have the time limit. This bounds the checking of one variant.
constexpr double kMostCheckingSteps = 30;
/// A machine on which doing nothing takes this share of the time limit is busy.
constexpr double kShareForControl = 0.5;

std::string why_undecided(const WorkerDeath& death) {
  if (!death.op_work.empty()) return death.describe();
  return death.end.killed_from_outside() ? "the child process was killed, as for lack of memory"
                                         : loader::command_path() + " " + death.how();
}

/// The worker's last verdict, or the one that its death amounts to.
GateVerdict verdict_of(WorkerProcess& worker, const GateRequest& request,
                       const WorkerLimits& limits) try {
  GateVerdict verdict{.fingerprint = request.fingerprint};
  std::vector<GateSource> sources;
  const std::optional<WorkerDeath> death =
      worker.ask(to_fields(request), limits, [&](std::string_view topic, Fields fields) {
        if (topic == kSourceTopic) sources.push_back({fields.text(), fields.hash()});
        if (topic == kVerdictTopic) verdict = parse_verdict(fields.text()).value_or(verdict);
      });
  verdict.sources = std::move(sources);
  if (!death) return verdict;
  verdict.outcome = death->is_fault_of_step() ? Outcome::kFailed : Outcome::kUndecided;
  verdict.reason = death->is_fault_of_step() ? death->describe() : why_undecided(*death);
  verdict.hung_for = death->hung_for;
  if (verdict.outcome == Outcome::kFailed && request.task == GateTask::kVerify) {
    verdict.reason.insert(0, death->hung_for > 0 ? "[hang] " : "[crash] ");
  }
  return verdict;
} catch (const base::Error& error) {
  worker.stop();
  return {.reason = error.what()};
}

}  // namespace

WorkerProcess make_gate_worker() { return WorkerProcess(WorkerRole::kGate, {.quiet = true}); }

GateVerdict open_in_worker(const GateRequest& request, const Cancelled& cancelled) {
  WorkerProcess worker = make_gate_worker();
  GateVerdict verdict = verdict_of(
      worker, request, {request.timeout, kMostLoadingSteps * request.timeout, cancelled});
  confirm_failure(verdict, request, cancelled);
  return verdict;
}

std::vector<GateVerdict> check_in_worker(
    const GateRequest& request, const Cancelled& cancelled,
    const std::function<bool(const GateVerdict&)>& settles) try {
  std::vector<GateVerdict> verdicts;
  bool settled = false;
  const auto take = [&](std::string_view /*topic*/, Fields fields) {
    GateVerdict verdict = parse_verdict(fields.text()).value_or(GateVerdict{});
    confirm_failure(verdict, request, cancelled);
    settled = settled || settles(verdict);
    std::erase_if(verdicts, [&](const GateVerdict& other) { return other.name == verdict.name; });
    verdicts.push_back(std::move(verdict));
  };
  const std::optional<WorkerDeath> death =
      make_gate_worker().ask(to_fields(request),
                             {.silence = kMostCheckingSteps * request.timeout,
                              .cancelled = [&] { return settled || (cancelled && cancelled()); }},
                             take);
  if (death && !settled) return {GateVerdict{.reason = why_undecided(*death)}};
  return verdicts;
} catch (const base::Error& error) {
  return {GateVerdict{.reason = error.what()}};
}

GateVerdict start_verifier(WorkerProcess& worker, GateRequest request, const Cancelled& cancelled) {
  worker.stop();
  request.variants.clear();
  GateVerdict verdict = verify_in_worker(worker, request, request.timeout, cancelled);
  // No problem has been tried yet, and the same plugin has started before.
  if (verdict.is_failure()) return {.reason = "the verifier did not start: " + verdict.reason};
  return verdict;
}

GateVerdict verify_in_worker(WorkerProcess& worker, const GateRequest& request, double seconds,
                             const Cancelled& cancelled) {
  GateVerdict verdict = verdict_of(worker, request, {.silence = seconds, .cancelled = cancelled});
  if (verdict.is_failure()) worker.stop();
  return verdict;
}

void confirm_failure(GateVerdict& verdict, const GateRequest& request, const Cancelled& cancelled) {
  if (verdict.outcome != Outcome::kFailed) return;
  WorkerProcess worker = make_gate_worker();
  const GateVerdict control =
      verdict_of(worker, {.task = GateTask::kControl, .device = request.device},
                 {.total = kShareForControl * request.timeout, .cancelled = cancelled});
  if (control.outcome == Outcome::kPassed) return;
  verdict.outcome = Outcome::kUndecided;
  verdict.reason += control.hung_for > 0
                        ? ", but the machine is too busy to tell whether that is its fault"
                        : ", but " + control.reason;
}

}  // namespace aicf::core
