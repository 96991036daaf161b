// Makes a failing case as small and as plain as it can be while it still fails.
#pragma once

#include <string>
#include <vector>

#include "harness/check/lab.hpp"

namespace aicf::harness {

struct Simplification {
  Case trial;
  std::string clue{};  ///< completes "it passes ...", unless it only shortens something
};

/// Cases that the variant accepts and that are one step simpler, the boldest steps first.
std::vector<Simplification> simplifications(Subject& subject, const Case& trial);

/// The same fault on a smaller case, with a note for each simplification that cures it.
Finding shrink(Lab& lab, Case trial, Finding finding);

}  // namespace aicf::harness
