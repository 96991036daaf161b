// The problems from which a variant's cases are derived, and how far each can be stretched.
#pragma once

#include <vector>

#include "harness/check/subject.hpp"
#include "harness/data/random.hpp"

namespace aicf::harness {

constexpr int64_t kLongestSearched = int64_t{1} << 18;

/// An axis and the lengths that the variant accepts there: multiples of `granule` in a range.
struct Stretch {
  Axis axis;
  int64_t granule = 1;
  int64_t shortest = 1;
  int64_t longest = 1;

  [[nodiscard]] int64_t nearest(int64_t length) const;
};

/// A problem that the variant accepts.
struct Base {
  core::Problem problem;
  std::vector<Stretch> stretches;
};

struct BaseSearch {
  std::vector<Base> bases;
  std::vector<Finding> findings;  ///< samples that are invalid, or that the variant declines
};

/// The variant's samples, the op's samples bent until the variant accepts them, and, if that gives
/// nothing, whatever a wide random search finds.
BaseSearch find_bases(Subject& subject, Random& random);

}  // namespace aicf::harness
