// The arithmetic that a kernel claims, and how errors pass through it. See docs/ops.md.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/op.hpp>
#include <limits>

namespace aicf::ops {

using sdk::Expected;

/// The error bound of an element on which correct kernels disagree, as when an intermediate
/// overflows in one order of summation and not in another.
constexpr double kUndetermined = std::numeric_limits<double>::infinity();

struct Arithmetic {
  double roundoff;  // the largest relative error of one rounding
  double smallest;  // intermediates below it may be flushed to zero
  double largest;

  /// That of a kernel of some precision on operands of some dtype.
  static Arithmetic of(AicfPrecision precision, AicfDtype dtype);

  /// An input as the kernel holds it. That is exact, unless it computes below the input's dtype.
  [[nodiscard]] Expected input(double value, AicfDtype dtype) const;
  /// The result of one more operation, whose operands' errors add up to `inherited_error`.
  [[nodiscard]] Expected rounded(double value, double inherited_error) const;
  [[nodiscard]] Expected add(Expected a, Expected b) const;
  [[nodiscard]] Expected multiply(Expected a, Expected b) const;
  [[nodiscard]] Expected activate(AicfActivation activation, Expected x) const;
};

/// The smallest positive value of a float dtype that has all its significant bits.
double smallest_normal(AicfDtype dtype);

}  // namespace aicf::ops
