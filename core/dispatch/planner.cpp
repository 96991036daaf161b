#include "core/dispatch/planner.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>

#include "core/gate/trust.hpp"
#include "core/model/deferred.hpp"
#include "core/model/stated_values.hpp"

namespace aicf::core {

SharedPlan Planner::make_plan(const Registry& registry, const AicfRequest& request,
                              const CallKey& key, Data data) {
  Problem problem = Problem::of(registry.op(request.op), request);
  MemoryCheck check_memory(problem);
  if (data == Data::kReal) check_memory(RequestView(problem.op(), request));
  if (problem.device().is_gpu()) deferred::free_if_too_many(deferred::Kind::kPlan);
  if (recorder_ != nullptr && data == Data::kReal) {  // a wrong index is for `launch` to deal with
    base::guarded(nullptr, 0, [&] { problem = with_values_of(problem, request); });
  }
  return plan_for(registry, std::move(problem), std::move(check_memory), forced_variant(request),
                  key.words(), key.hash());
}

SharedPlan Planner::remake(const Registry& registry, const DispatchPlan& plan) {
  return remake(registry, plan, plan.problem());
}

SharedPlan Planner::remake(const Registry& registry, const DispatchPlan& plan, Problem problem) {
  return plan_for(registry, std::move(problem), plan.memory_check(),
                  plan.was_forced() ? plan.variant_id() : "", plan.key(), plan.hash());
}

SharedPlan Planner::plan_for(const Registry& registry, Problem problem, MemoryCheck check_memory,
                             std::string_view forced, std::span<const uint64_t> key,
                             uint64_t hash) {
  reclaimer_->collect_if_behind();
  Selection selection = select(registry, problem, policy_, forced);
  if (selection.chosen() == nullptr && !problem.is_empty()) {
    const bool failed = std::ranges::count(selection.candidates, Fate::kFailed, &Candidate::fate);
    throw base::Error(failed ? AICF_ERROR : AICF_NOT_IMPLEMENTED, selection.refusal(problem));
  }
  report(problem, selection);

  auto tally = recorder_ != nullptr && !problem.is_empty() ? recorder_->tally_of(problem) : nullptr;
  auto plan = std::make_unique<DispatchPlan>(key, hash, std::move(problem), std::move(check_memory),
                                             std::move(selection), std::move(tally), counters_);
  return share(std::move(plan), reclaimer_);
}

SharedPlan share(std::unique_ptr<DispatchPlan> plan, std::shared_ptr<Reclaimer> reclaimer) {
  if (plan->prepared() == nullptr || plan->prepared()->state() == nullptr) return plan;
  return {plan.release(), [reclaimer = std::move(reclaimer)](const DispatchPlan* unused) {
            const bool may_stall = unused->device().is_gpu() && !unused->is_light();
            // As a `const void`, so that the plan does not take this for an owner to share with.
            std::shared_ptr<const void> last(static_cast<const void*>(unused),
                                             [unused](const void*) { delete unused; });
            may_stall ? deferred::add(std::move(last), deferred::Kind::kPlan)
                      : reclaimer->retire(std::move(last));
          }};
}

bool Planner::would_change(const Registry& registry, const DispatchPlan& plan) const {
  const Problem& problem = plan.problem();
  if (registry.find_op(problem.op().name()) != problem.shared_op()) return true;
  if (plan.prepared() == nullptr) return false;
  const bool for_any_batch =
      policy_.under(registry).determinism == AICF_DETERMINISM_BATCH_INVARIANT;
  if (for_any_batch != ((plan.call_flags() & AICF_CALL_ANY_BATCH) != 0)) return true;

  const LoadedVariant* forced =
      plan.was_forced() ? registry.find_variant(plan.variant_id()) : nullptr;
  if (plan.was_forced() && forced == nullptr) return true;
  const LoadedVariant* preferred = preferred_variant(registry, problem, policy_, forced);
  return preferred == nullptr ||
         &preferred->descriptor() != &plan.prepared()->variant().descriptor();
}

bool Planner::is_barred(const Registry& registry, const DispatchPlan& plan) const {
  return plan.prepared() != nullptr && !plan.was_forced() && policy_.trust != nullptr &&
         policy_.trust->bar_on(registry.manifest(), plan.prepared()->variant(), plan.device());
}

void Planner::forget_failures() {
  const std::scoped_lock lock(mutex_);
  failed_variants_.clear();
}

void Planner::report(const Problem& problem, const Selection& selection) {
  const Candidate* chosen = selection.chosen();
  if (chosen == nullptr) return;
  for (const Candidate& candidate : selection.candidates) {
    const bool has_failed =
        candidate.fate == Fate::kFailed || (candidate.fate == Fate::kWrong && candidate.is_barred);
    if (!has_failed || !is_first_failure(candidate.id)) continue;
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
