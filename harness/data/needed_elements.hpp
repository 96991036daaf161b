// Which elements of a fused op's intermediates some answers depend on.
#pragma once

#include "harness/data/step_references.hpp"

namespace aicf::harness {

struct NeededElements {
  /// For each step up to the one that was asked, what to ask of it.
  std::vector<StepReferences::Question> questions;
  /// If not, some answer is NaN whatever the intermediates hold, so that what it reads is unknown.
  bool is_complete = true;
};

/// It leaves every intermediate full of NaN. Each needed element is to be computed `repeats` times,
/// which decides how long a search pays.
NeededElements needed_elements(StepReferences& steps, StepReferences::Question last, int repeats);

}  // namespace aicf::harness
