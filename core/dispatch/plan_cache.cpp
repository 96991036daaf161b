#include "core/dispatch/plan_cache.hpp"

#include <algorithm>

namespace aicf::core {

PlanCache::PlanCache(size_t capacity, std::function<void()> on_drop)
    : capacity_(std::max<size_t>(capacity, 1)), on_drop_(std::move(on_drop)) {}

SharedPlan PlanCache::find_or_make(const CallKey& key, const std::function<SharedPlan()>& make) {
  const auto mine = std::make_shared<Making>();
  mine->key.assign(key.words().begin(), key.words().end());
  std::unique_lock finished(mine->finished, std::defer_lock);
  while (true) {
    std::unique_lock lock(mutex_);
    if (const Plan* plan = table_.find(key)) {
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
    if (making->generation == process::generation() && key.equals(making->key)) {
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
    if (table_.plans().size() >= capacity_) {
      mark_least_used();
      evicted = table_.take_dropped();
    }
    table_.insert(plan);
  }
  if (!evicted.empty()) on_drop_();
}

// A quarter goes at once, since every thread must then sweep its own table. First go the oldest of
// those that no call has come back to since the last time.
void PlanCache::mark_least_used() {
  size_t wanted = std::max<size_t>(capacity_ / 4, 1);
  for (const bool spare_the_used : {true, false}) {
    for (const SharedPlan& plan : table_.plans()) {
      const bool spared = spare_the_used && plan->used.exchange(false);
      if (wanted == 0 || spared || plan->dropped) continue;
      plan->dropped = true;
      --wanted;
    }
  }
}

void PlanCache::drop(const std::function<bool(const Plan&)>& is_outdated,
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
    table_.take_dropped();  // `plans` keeps them alive until the lock is free
    for (const SharedPlan& plan : successors) {
      if (table_.plans().size() < capacity_ && table_.find(*plan) == nullptr) table_.insert(plan);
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
