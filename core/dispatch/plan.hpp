// A problem, and the variant that was chosen and prepared for it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dispatch/call_key.hpp"
#include "core/dispatch/counters.hpp"
#include "core/dispatch/memory_check.hpp"
#include "core/select/selection.hpp"
#include "core/store/recorder.hpp"

namespace aicf::core {

class DispatchPlan : public std::enable_shared_from_this<DispatchPlan> {
 public:
  /// The selection has chosen a variant, unless the problem is empty. `tally` may be null.
  DispatchPlan(std::span<const uint64_t> key, uint64_t hash, Problem problem, MemoryCheck check,
               Selection selection, std::shared_ptr<Recorder::Tally> tally,
               std::shared_ptr<Counters> counters)
      : key_(key.begin(), key.end()),
        hash_(hash),
        memory_check_(std::move(check)),
        prepared_(std::move(selection.prepared)),
        tally_(std::move(tally)),
        counters_(std::move(counters)),
        forced_(selection.rule == Rule::kForced),
        call_flags_(selection.call_flags),
        problem_(std::move(problem)) {}

  /// Like `whole`, for the same problem on a partition of its GPU.
  DispatchPlan(const DispatchPlan& whole, Problem problem, Selection selection)
      : DispatchPlan(whole.key_, whole.hash_, std::move(problem), whole.memory_check_,
                     std::move(selection), whole.tally_, whole.counters_) {}

  [[nodiscard]] std::span<const uint64_t> key() const { return key_; }
  [[nodiscard]] uint64_t hash() const { return hash_; }

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Device& device() const { return problem_.device(); }
  [[nodiscard]] bool was_forced() const { return forced_; }
  [[nodiscard]] uint32_t call_flags() const { return call_flags_; }
  [[nodiscard]] const MemoryCheck& memory_check() const { return memory_check_; }
  /// Null if the problem is empty.
  [[nodiscard]] const Prepared* prepared() const { return prepared_.get(); }
  /// Empty if the problem is.
  [[nodiscard]] std::string_view variant_id() const {
    return prepared_ ? prepared_->variant().id() : std::string_view();
  }
  [[nodiscard]] uint64_t workspace_size() const {
    return prepared_ ? prepared_->workspace_size() : 0;
  }
  /// Whether it holds nothing but a little host memory.
  [[nodiscard]] bool is_light() const { return !prepared_ || prepared_->is_light(); }
  /// Whether its GPU has been reset since it was made. It needs a DeviceScope to have noticed.
  [[nodiscard]] bool predates_reset() const {
    return prepared_ && prepared_->context_id() != device().context_id();
  }

  [[nodiscard]] Counters& counters() const { return *counters_; }
  [[nodiscard]] bool is_recorded() const { return tally_ != nullptr; }
  void record_call() const {
    if (tally_) tally_->count_call();
  }

  /// It writes only once, so that threads do not fight over the cache line.
  void mark_used() const {
    if (!used.load(std::memory_order_relaxed)) used = true;
  }

  // For the plan cache.
  mutable std::atomic<bool> used = false;
  mutable std::atomic<bool> dropped = false;

 private:
  std::vector<uint64_t> key_;
  uint64_t hash_;
  MemoryCheck memory_check_;
  std::unique_ptr<const Prepared> prepared_;
  std::shared_ptr<Recorder::Tally> tally_;
  std::shared_ptr<Counters> counters_;
  bool forced_;
  uint32_t call_flags_;
  Problem problem_;
};

}  // namespace aicf::core
