// Plans by their keys.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dispatch/plan.hpp"

namespace aicf::core {

using SharedPlan = std::shared_ptr<const DispatchPlan>;

/// An open-addressed table that owns its plans, and hands out plain pointers to them.
class PlanTable {
 public:
  [[nodiscard]] const DispatchPlan* find(const CallKey& key) const {
    return find(key.hash(), [&](const DispatchPlan& plan) { return key.equals(plan.key()); });
  }
  /// The one with the same key.
  [[nodiscard]] const DispatchPlan* find(const DispatchPlan& like) const {
    return find(like.hash(), [&](const DispatchPlan& plan) {
      return std::ranges::equal(plan.key(), like.key());
    });
  }

  /// From the oldest.
  [[nodiscard]] const std::vector<SharedPlan>& plans() const { return plans_; }

  void insert(SharedPlan plan);
  /// Takes out the plans that are marked as dropped, so that the caller picks where they die.
  std::vector<SharedPlan> take_dropped();

 private:
  struct Slot {
    uint64_t hash = 0;
    const DispatchPlan* plan = nullptr;
  };

  template <class HasKey>
  [[nodiscard]] const DispatchPlan* find(uint64_t hash, const HasKey& has_key) const {
    for (uint64_t probe = hash;; ++probe) {
      const Slot& slot = slots_[probe & (slots_.size() - 1)];
      if (slot.plan == nullptr || (slot.hash == hash && has_key(*slot.plan))) return slot.plan;
    }
  }

  void index(const DispatchPlan& plan);
  void rebuild();

  std::vector<Slot> slots_ = std::vector<Slot>(1);  // a power of two, less than half full
  std::vector<SharedPlan> plans_;
};

}  // namespace aicf::core
