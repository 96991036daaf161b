// Which elements of a fused op's intermediates some answers depend on.
#pragma once

#include "harness/data/step_references.hpp"

namespace aicf::harness {

struct NeededElements {
  /// For each step up to the one that was asked, what to ask of it.
  std::vector<StepReferences::Question> questions;
  /// If not, some answers lack what they read, and so will be NaN. That happens only in large
  /// problems.
  bool is_complete = true;
};

/// It leaves every intermediate full of NaN. Each needed element is to be computed `repeats` times,
/// which decides how long a search pays. If they would take more than `budget` multiply-adds each
/// time, it serves fewer answers.
NeededElements needed_elements(StepReferences& steps, const StepReferences::Question& last,
                               int repeats, double budget);

}  // namespace aicf::harness
