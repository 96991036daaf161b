// Plans by their keys.
#pragma once

#include <algorithm>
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
    return find(key.hash(), [&](const Plan& plan) { return key.equals(plan.key()); });
  }
  /// The one with the same key.
  [[nodiscard]] const Plan* find(const Plan& like) const {
    return find(like.hash(),
                [&](const Plan& plan) { return std::ranges::equal(plan.key(), like.key()); });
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

  template <class HasKey>
  [[nodiscard]] const Plan* find(uint64_t hash, const HasKey& has_key) const {
    for (uint64_t probe = hash;; ++probe) {
      const Slot& slot = slots_[probe & (slots_.size() - 1)];
      if (slot.plan == nullptr || (slot.hash == hash && has_key(*slot.plan))) return slot.plan;
    }
  }

  void index(const Plan& plan);
  void rebuild();

  std::vector<Slot> slots_ = std::vector<Slot>(1);  // a power of two, less than half full
  std::vector<SharedPlan> plans_;
};

}  // namespace aicf::core
