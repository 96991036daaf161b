// A problem, and the variant that was chosen and prepared for it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dispatch/call_key.hpp"
#include "core/dispatch/memory_check.hpp"
#include "core/dispatch/recorder.hpp"
#include "core/selection.hpp"

namespace aicf::core {

class Plan : public std::enable_shared_from_this<Plan> {
 public:
  /// The selection has chosen a variant, unless the problem is empty. `tally` may be null.
  Plan(const CallKey& key, Problem problem, MemoryCheck check, Selection selection,
       std::shared_ptr<Recorder::Tally> tally);

  [[nodiscard]] std::span<const uint64_t> key() const { return key_; }
  [[nodiscard]] uint64_t hash() const { return hash_; }

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Device& device() const { return problem_.device(); }
  [[nodiscard]] bool was_forced() const { return forced_; }
  /// Null if the problem is empty.
  [[nodiscard]] const Prepared* prepared() const { return prepared_.get(); }
  [[nodiscard]] uint64_t workspace_size() const {
    return prepared_ ? prepared_->workspace_size() : 0;
  }

  /// Checks where a request's tensors lie, and records the call. False if there is nothing to run.
  [[nodiscard]] bool admit(const RequestView& request) const {
    check_memory_(request);
    if (!prepared_) return false;
    if (tally_) tally_->count_call();
    return true;
  }

  /// Launches a request that was admitted, with the device current.
  void launch(const RequestView& request, void* workspace, uint64_t workspace_size) const;

  /// For the plan cache. Calls only read `used` once it is set, so that threads do not fight over
  /// its cache line.
  mutable std::atomic<bool> used = false;
  mutable std::atomic<bool> dropped = false;

 private:
  void fill_attributes(const RequestView& request, std::byte* attr) const;

  std::vector<uint64_t> key_;
  uint64_t hash_;
  MemoryCheck check_memory_;
  std::unique_ptr<const Prepared> prepared_;
  std::shared_ptr<Recorder::Tally> tally_;
  bool forced_;
  bool reads_attributes_ = false;  // some run-time attribute is not at its default
  Problem problem_;
  AicfCall call_;
  std::vector<TensorDesc> tensors_;
};

}  // namespace aicf::core
