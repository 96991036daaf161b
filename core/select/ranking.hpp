// The rules of selection, applied to one problem. docs/reference/selection.md states them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/select/selection.hpp"
#include "core/store/tuning_entry.hpp"

namespace aicf::core {

/// A candidate is in the running while its fate is kOutranked, kSlower or kStale. Changing its fate
/// takes it out, and the next `decide` finds another.
class Ranking {
 public:
  struct Decision {
    Candidate* candidate = nullptr;  // null if none is left
    Rule rule = Rule::kNone;
    std::string reason{};
  };

  /// Asks each variant of the op whether it fits. All three arguments must outlive the ranking.
  Ranking(const Registry& registry, const Problem& problem, const SelectionPolicy& policy,
          const LoadedVariant* forced);

  [[nodiscard]] Decision decide();

  /// Gives every candidate its reason, and sorts them. The ranking is then over.
  [[nodiscard]] std::vector<Candidate> conclude(const Decision& decision);

  [[nodiscard]] uint32_t call_flags() const { return for_any_batch() ? AICF_CALL_ANY_BATCH : 0; }
  [[nodiscard]] bool for_any_batch() const {
    return policy_->determinism >= AICF_DETERMINISM_BATCH_INVARIANT;
  }

 private:
  using Pool = std::vector<Candidate*>;

  void enter(const LoadedVariant& variant, CallFrame& frame);
  void read_timings();
  void note_timing(Candidate& candidate, const Timing& timing, bool use_time) const;

  [[nodiscard]] Candidate* find(std::string_view id);
  [[nodiscard]] bool is_eligible(const Candidate& candidate) const;
  [[nodiscard]] bool matches(const loader::Pin& pin) const;
  [[nodiscard]] Pool open_pool();
  [[nodiscard]] Candidate* winner_of(const TuningEntry& entry, const Pool& pool, bool exact);

  [[nodiscard]] Decision by_pin();
  [[nodiscard]] Decision by_timing(const Pool& pool);
  [[nodiscard]] Decision by_near_timing(Pool pool);
  [[nodiscard]] Decision by_priority(const Pool& pool) const;

  void explain_loss(Candidate& loser, const Decision& decision) const;
  void leave_out_silent_tactics();

  const Registry* registry_;
  const Problem* problem_;
  const SelectionPolicy* policy_;
  const LoadedVariant* forced_;
  std::vector<Candidate> candidates_;  // in the order of their ids
  std::vector<TuningEntry> entries_;   // whose times count, from the most trusted
};

}  // namespace aicf::core
