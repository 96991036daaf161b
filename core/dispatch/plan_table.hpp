// Plans by their keys.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/dispatch/plan.hpp"

namespace aicf::core {

using SharedPlan = std::shared_ptr<const Plan>;

/// An open-addressed table that owns its plans, and hands out plain pointers to them.
class PlanTable {
 public:
  [[nodiscard]] const Plan* find(const CallKey& key) const {
    const uint64_t hash = key.hash();
    for (uint64_t probe = hash;; ++probe) {
      const Slot& slot = slots_[probe & (slots_.size() - 1)];
      if (slot.plan == nullptr || (slot.hash == hash && key.equals(slot.plan->key())))
        return slot.plan;
    }
  }

  /// From the oldest.
  [[nodiscard]] const std::vector<SharedPlan>& plans() const { return plans_; }

  void insert(SharedPlan plan);
  /// Takes out the plans that are marked as dropped, so that the caller picks where they die.
  std::vector<SharedPlan> take_dropped();

 private:
  struct Slot {
    uint64_t hash = 0;
    const Plan* plan = nullptr;
  };

  void index(const Plan& plan);
  void rebuild();

  std::vector<Slot> slots_ = std::vector<Slot>(1);  // a power of two, less than half full
  std::vector<SharedPlan> plans_;
};

}  // namespace aicf::core
