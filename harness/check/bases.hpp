// The problems from which a variant's cases are derived, and how far each can be stretched.
#pragma once

#include <aicf/base/random.hpp>
#include <vector>

#include "harness/check/axes.hpp"
#include "harness/check/subject.hpp"

namespace aicf::harness {

constexpr int64_t kLongestSearched = int64_t{1} << 18;

/// Heads, hidden and feed-forward widths, and vocabularies.
inline constexpr std::array<int64_t, 33> kModelWidths{
    80,   96,   128,   192,   256,   320,   384,   512,   640,   768,   896,
    1024, 1152, 1280,  1536,  2048,  2560,  3072,  3584,  4096,  5120,  6144,
    7168, 8192, 11008, 12288, 13824, 14336, 16384, 28672, 32000, 50257, 128256};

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
  std::vector<Stretch> stretches;  ///< in the order of the operands and their dimensions

  /// With a length for each stretch, if that is valid. The variant is not asked.
  [[nodiscard]] std::optional<core::Problem> at(std::span<const int64_t> lengths) const;
};

struct BaseSearch {
  std::vector<Base> bases;
  std::vector<Finding> findings;  ///< samples that are invalid, or that the variant declines
};

/// The variant's samples, the op's samples bent until the variant accepts them, and whatever a wide
/// random search finds if that gives nothing, or nothing that uses one of its claims.
BaseSearch find_bases(Subject& subject, base::Random& random);

}  // namespace aicf::harness
