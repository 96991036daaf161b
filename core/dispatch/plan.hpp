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
  /// Whether it was made for a request that forced this variant, or for null, that forced none.
  [[nodiscard]] bool was_made_for(const char* variant) const {
    return variant == nullptr ? !forced_ : forced_ && prepared_->variant().id() == variant;
  }
  /// Null if the problem is empty.
  [[nodiscard]] const Prepared* prepared() const { return prepared_.get(); }
  [[nodiscard]] uint64_t workspace_size() const {
    return prepared_ ? prepared_->workspace_size() : 0;
  }

  /// Whether a request, which may be malformed, is plainly a valid call of this plan's problem. It
  /// is a shortcut past keys, and says no in unusual cases. If it says yes, `addresses` is filled.
  [[nodiscard]] bool recognises(const AicfRequest& request, Addresses& addresses) const;

  /// For any request with this plan's key. Throws INVALID_ARGUMENT if its addresses will not do.
  void admit(const RequestView& request, Addresses& addresses) const;

  /// Launches a request that was recognised or admitted, with the device current.
  void launch(const AicfRequest& request, const Addresses& addresses, void* workspace,
              uint64_t workspace_size) const;

  /// It writes only once, so that threads do not fight over the cache line.
  void mark_used() const {
    if (!used.load(std::memory_order_relaxed)) used = true;
  }

  // For the plan cache.
  mutable std::atomic<bool> used = false;
  mutable std::atomic<bool> dropped = false;

 private:
  [[nodiscard]] bool recognises_attributes(const void* attr) const;
  void fill_attributes(const void* given, std::byte* attr) const;

  std::vector<uint64_t> key_;
  uint64_t hash_;
  MemoryCheck check_memory_;
  std::unique_ptr<const Prepared> prepared_;
  std::shared_ptr<Recorder::Tally> tally_;
  bool forced_;
  bool reads_attributes_ = false;  // some run-time attribute is not at its default
  Problem problem_;
  AicfCall call_;
  std::vector<TensorDesc> tensors_;  // all zeros where an operand is absent
};

}  // namespace aicf::core
