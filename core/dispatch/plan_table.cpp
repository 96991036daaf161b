#include "core/dispatch/plan_table.hpp"

#include <bit>

namespace aicf::core {

void PlanTable::insert(SharedPlan plan) {
  plans_.reserve(std::bit_ceil(plans_.size() + 1));
  if (2 * (plans_.size() + 1) >= slots_.size()) rebuild();
  index(*plan);
  plans_.push_back(std::move(plan));
}

std::vector<SharedPlan> PlanTable::take_dropped() {
  std::vector<SharedPlan> dropped;
  dropped.reserve(plans_.size());
  for (SharedPlan& plan : plans_) {
    if (plan->dropped) dropped.push_back(std::move(plan));
  }
  if (std::erase(plans_, nullptr) == 0) return dropped;
  std::fill(slots_.begin(), slots_.end(), Slot{});
  for (const SharedPlan& plan : plans_) index(*plan);
  return dropped;
}

void PlanTable::index(const DispatchPlan& plan) {
  const uint64_t mask = slots_.size() - 1;
  uint64_t probe = plan.hash();
  while (slots_[probe & mask].plan != nullptr) ++probe;
  slots_[probe & mask] = {plan.hash(), &plan};
}

void PlanTable::rebuild() {
  slots_ = std::vector<Slot>(std::bit_ceil(4 * (plans_.size() + 1)));
  for (const SharedPlan& plan : plans_) index(*plan);
}

}  // namespace aicf::core
