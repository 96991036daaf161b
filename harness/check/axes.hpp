// Which lengths of a problem can change, and what must change with them.
#pragma once

#include <vector>

#include "harness/check/edits.hpp"

namespace aicf::harness {

/// Dimensions of the inputs that must change together, as a GEMM's k does.
struct Axis {
  struct Place {
    size_t input;
    size_t dim;
    int64_t divisor = 1;  ///< it has so many times fewer, as groups along k have
    bool operator==(const Place&) const = default;
  };
  std::vector<Place> places;
  /// It counts whole matrices, as batches, heads and experts do.
  bool is_outer = false;

  [[nodiscard]] int64_t length_in(const Draft& draft) const;
  [[nodiscard]] Draft with_length(Draft draft, int64_t length) const;
};

/// By the op's signature, or without one by trying which lengths `infer` lets change. Those of
/// length 1 are left out, as they may be broadcasts.
std::vector<Axis> axes_of(const core::Problem& problem);

/// With each length that the signature computes from others made right, and each that must be a
/// multiple of another rounded up.
Draft with_dependent_lengths(Draft draft, const core::Op& op);

/// The shape, with nothing broadcast, and the dtypes that the signature gives an optional input
/// that is to be added. Nothing if it does not say.
struct OperandPattern {
  std::vector<int64_t> shape;
  std::vector<AicfDtype> dtypes;
  bool broadcasts;
};
std::optional<OperandPattern> pattern_of(const core::Problem& problem, size_t input);

}  // namespace aicf::harness
