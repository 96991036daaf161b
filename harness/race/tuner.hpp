// Races the variants of a problem, and keeps the winner in the context's tuning cache.
#pragma once

#include <string>
#include <vector>

#include "harness/race/report.hpp"
#include "harness/race/timer.hpp"

namespace aicf::harness {

struct TuneOptions {
  /// Also retime variants whose stored times are current. Those found wrong stay so.
  bool again = false;
  TimerOptions timer{};
};

struct TuneResult {
  core::TuningEntry entry{};           ///< its winner is empty if no variant was right
  std::string previous_winner{};       ///< empty if the problem was not tuned before
  std::vector<VariantResult> raced{};  ///< empty if the entry was up to date
  bool stored = true;                  ///< false if the cache's file could not be written
  bool is_bucket_mate = false;  ///< the entry is that of a nearby batch size, which stands for it

  /// Throws ERROR, with each variant's fault, if there is no winner.
  void require_winner() const;
};

/// Only variants that are new or have changed are timed, beside the incumbent. The entry is on disk
/// when this returns. An empty problem is left alone. Throws NOT_IMPLEMENTED if no variant fits the
/// problem, or its op has no reference.
TuneResult tune(const core::Context& context, const core::Problem& problem,
                const TuneOptions& options);

}  // namespace aicf::harness
