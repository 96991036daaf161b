#include "core/dispatch/planner.hpp"

#include <fmt/core.h>

#include <aicf/sdk/call.hpp>
#include <algorithm>

namespace aicf::core {

SharedPlan Planner::make_plan(const Registry& registry, const AicfRequest& request,
                              const CallKey& key, Data data) {
  Problem problem = Problem::of(registry.op(request.op), request);
  MemoryCheck check_memory(problem);
  if (data == Data::kReal) check_memory(RequestView(problem.op(), request));

  janitor_->collect_if_behind();
  Selection selection = select(registry, problem, policy_, forced_variant(request));
  if (selection.chosen() == nullptr && !problem.is_empty()) {
    const bool failed = std::ranges::count(selection.candidates, Fate::kFailed, &Candidate::fate);
    throw sdk::Error(failed ? AICF_ERROR : AICF_NOT_IMPLEMENTED, selection.refusal(problem));
  }
  report(problem, selection);

  auto tally = recorder_ != nullptr && !problem.is_empty() ? recorder_->tally_of(problem) : nullptr;
  auto plan = std::make_unique<Plan>(key, std::move(problem), std::move(check_memory),
                                     std::move(selection), std::move(tally));
  if (plan->prepared() == nullptr || plan->prepared()->state() == nullptr) return plan;
  return {plan.release(), [janitor = janitor_](const Plan* unused) {
            // As a `const void`, so that the plan does not take this for an owner to share with.
            janitor->retire(unused->device(), {static_cast<const void*>(unused),
                                               [unused](const void*) { delete unused; }});
          }};
}

bool Planner::would_change(const Registry& registry, const Plan& plan) const {
  if (plan.prepared() == nullptr || plan.was_forced()) return false;
  return preferred_variant(registry, plan.problem(), policy_) != &plan.prepared()->variant();
}

void Planner::report(const Problem& problem, const Selection& selection) {
  const Candidate* chosen = selection.chosen();
  if (chosen == nullptr) return;
  for (const Candidate& candidate : selection.candidates) {
    if (candidate.fate != Fate::kFailed || !is_first_failure(candidate.id)) continue;
    log_.warn(fmt::format("{} serves {}, since {} {}", chosen->id, problem.describe(), candidate.id,
                          candidate.reason));
  }
  if (!log_.wants(AICF_LOG_DEBUG)) return;
  log_(AICF_LOG_DEBUG, fmt::format("{} on {}: {} ({})", problem.describe(),
                                   problem.device().label(), chosen->id, chosen->reason));
}

bool Planner::is_first_failure(const std::string& variant_id) {
  const std::scoped_lock lock(mutex_);
  return failed_variants_.insert(variant_id).second;
}

}  // namespace aicf::core
