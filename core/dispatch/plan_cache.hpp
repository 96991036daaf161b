// The bounded cache of plans that all threads share. Each thread keeps its own table in front.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "core/dispatch/plan_table.hpp"
#include "platform/process.hpp"

namespace aicf::core {

class PlanCache {
 public:
  /// A plan that is light takes this many times less room than one whose state may hold anything.
  static constexpr size_t kLightPerHeavy = 16;

  /// `capacity` counts heavy plans. `on_drop` is called after plans have been marked as dropped,
  /// with no lock held.
  PlanCache(size_t capacity, std::function<void()> on_drop);

  /// Of the threads that miss on one key, one calls `make` and the others wait for it. If it
  /// throws, the next one tries. A plan that a drop overtook is returned already marked as dropped.
  /// One that `make` has marked so is not kept either.
  SharedPlan find_or_make(const CallKey& key, const std::function<SharedPlan()>& make);

  /// Drops the plans for which `is_outdated` holds. It is asked with no lock held. In the same step
  /// it adds the successors whose keys it lacks.
  void drop(const std::function<bool(const DispatchPlan&)>& is_outdated,
            std::span<const SharedPlan> successors = {});

  [[nodiscard]] std::vector<SharedPlan> plans() const;
  [[nodiscard]] size_t size() const;

 private:
  struct Making {
    std::vector<uint64_t> key;
    uint32_t generation = platform::generation();  // a forked child does not wait for its parent
    bool overtaken = false;
    std::mutex finished{};  // locked by the maker until then
  };

  [[nodiscard]] std::shared_ptr<Making> find_making(const CallKey& key) const;
  void finish(const std::shared_ptr<Making>& making, const SharedPlan& plan);
  void mark_least_used();
  void insert(const SharedPlan& plan);
  std::vector<SharedPlan> take_dropped();

  size_t capacity_;  // these two count light plans
  size_t weight_ = 0;
  std::minstd_rand random_;
  std::function<void()> on_drop_;
  mutable platform::Mutex mutex_;
  PlanTable table_;
  std::vector<std::shared_ptr<Making>> making_;
};

}  // namespace aicf::core
