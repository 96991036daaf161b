#include "core/dispatch/plan_cache.hpp"

#include <algorithm>

namespace aicf::core {
namespace {

size_t weight_of(const DispatchPlan& plan) {
  return plan.is_light() ? 1 : PlanCache::kLightPerHeavy;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-random-generator-seed): the same calls are to evict the same plans
PlanCache::PlanCache(size_t capacity, std::function<void()> on_drop)
    : capacity_(std::max<size_t>(capacity, 1) * kLightPerHeavy), on_drop_(std::move(on_drop)) {}

SharedPlan PlanCache::find_or_make(const CallKey& key, const std::function<SharedPlan()>& make) {
  const auto mine = std::make_shared<Making>();
  mine->key.assign(key.words().begin(), key.words().end());
  std::unique_lock finished(mine->finished, std::defer_lock);
  while (true) {
    std::unique_lock lock(mutex_);
    if (const DispatchPlan* plan = table_.find(key)) {
      plan->mark_used();
      return plan->shared_from_this();
    }
    const std::shared_ptr<Making> other = find_making(key);
    if (other == nullptr && finished.try_lock()) {
      making_.push_back(mine);
      break;
    }
    lock.unlock();
    if (other == nullptr) continue;
    const std::scoped_lock until_it_has(other->finished);
  }

  SharedPlan plan;
  try {
    plan = make();
  } catch (...) {
    finish(mine, nullptr);
    throw;
  }
  finish(mine, plan);
  return plan;
}

std::shared_ptr<PlanCache::Making> PlanCache::find_making(const CallKey& key) const {
  for (const auto& making : making_) {
    if (making->generation == platform::generation() && key.equals(making->key)) {
      return making;
    }
  }
  return nullptr;
}

void PlanCache::finish(const std::shared_ptr<Making>& making, const SharedPlan& plan) {
  std::vector<SharedPlan> evicted;
  {
    const std::scoped_lock lock(mutex_);
    std::erase(making_, making);
    if (plan == nullptr) return;
    if (making->overtaken || plan->dropped || table_.find(*plan) != nullptr) {
      plan->dropped = true;
      return;
    }
    if (weight_ + weight_of(*plan) > capacity_) {
      mark_least_used();
      evicted = take_dropped();
    }
    insert(plan);
  }
  if (!evicted.empty()) on_drop_();
}

// An eighth goes at once, since every thread must then sweep its own table. First go those that no
// call has come back to since the last time, at random: were it the oldest, a program that cycles
// through a few more problems than fit would miss on every one.
void PlanCache::mark_least_used() {
  std::vector<const DispatchPlan*> order;
  order.reserve(table_.plans().size());
  for (const SharedPlan& plan : table_.plans()) order.push_back(plan.get());
  std::ranges::shuffle(order, random_);
  const size_t wanted = std::max(capacity_ / 8, kLightPerHeavy);
  size_t marked = 0;
  for (const bool spare_the_used : {true, false}) {
    for (const DispatchPlan* plan : order) {
      const bool spared = spare_the_used && plan->used.exchange(false);
      if (marked >= wanted || spared || plan->dropped) continue;
      plan->dropped = true;
      marked += weight_of(*plan);
    }
  }
}

void PlanCache::insert(const SharedPlan& plan) {
  table_.insert(plan);
  weight_ += weight_of(*plan);
}

std::vector<SharedPlan> PlanCache::take_dropped() {
  std::vector<SharedPlan> dropped = table_.take_dropped();
  for (const SharedPlan& plan : dropped) weight_ -= weight_of(*plan);
  return dropped;
}

void PlanCache::drop(const std::function<bool(const DispatchPlan&)>& is_outdated,
                     std::span<const SharedPlan> successors) {
  std::vector<SharedPlan> plans;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& making : making_) making->overtaken = true;
    plans = table_.plans();
  }
  std::erase_if(plans, [&](const SharedPlan& plan) { return !is_outdated(*plan); });
  if (plans.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    for (const SharedPlan& plan : plans) plan->dropped = true;
    take_dropped();  // `plans` keeps them alive until the lock is free
    for (const SharedPlan& plan : successors) {
      if (weight_ + weight_of(*plan) <= capacity_ && table_.find(*plan) == nullptr) insert(plan);
    }
  }
  on_drop_();
}

std::vector<SharedPlan> PlanCache::plans() const {
  const std::scoped_lock lock(mutex_);
  return table_.plans();
}

size_t PlanCache::size() const {
  const std::scoped_lock lock(mutex_);
  return table_.plans().size();
}

}  // namespace aicf::core
