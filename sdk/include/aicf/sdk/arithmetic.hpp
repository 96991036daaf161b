// For references: the arithmetic that a kernel claims, and how errors pass through it. The op
// reference gives the bounds.
#pragma once

#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/op.hpp>
#include <cfloat>
#include <cmath>
#include <limits>

namespace aicf::sdk {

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
inline double smallest_normal(AicfDtype dtype);

namespace detail {

/// Fast exponentials, reciprocals and erf stay within this many roundoffs of the argument.
constexpr double kActivationRoundings = 8;
/// The steepest slope of gelu, which is steeper than silu.
constexpr double kActivationSlope = 1.13;

inline bool is_undetermined(Expected x) { return x.error_bound == kUndetermined; }
inline bool is_certain_nan(Expected x) { return std::isnan(x.value) && !is_undetermined(x); }
inline bool may_be_zero(Expected x) {
  return x.error_bound > 0 && std::abs(x.value) <= x.error_bound;
}

}  // namespace detail

inline Arithmetic Arithmetic::of(AicfPrecision precision, AicfDtype dtype) {
  if (precision == AICF_PRECISION_F16) return {0x1p-11, 0x1p-14, 65504};
  if (precision == AICF_PRECISION_BF16) return {0x1p-8, FLT_MIN, 0x1.fep127};
  // Twice f64's own roundoff, since the reference errs as much as the kernel.
  if (dtype == AICF_F64) return {0x1p-52, DBL_MIN, DBL_MAX};
  return {0x1p-24, FLT_MIN, FLT_MAX};
}

inline Expected Arithmetic::input(double value, AicfDtype dtype) const {
  const bool holds_dtype = roundoff <= of(AICF_PRECISION_FULL, dtype).roundoff;
  return holds_dtype || !std::isfinite(value) ? Expected{value, 0} : rounded(value, 0);
}

inline Expected Arithmetic::rounded(double value, double inherited_error) const {
  const double magnitude = std::abs(value) + inherited_error;
  if (!(magnitude <= largest)) return {value, kUndetermined};
  return {value, inherited_error + roundoff * magnitude + smallest};
}

inline Expected Arithmetic::add(Expected a, Expected b) const {
  const double value = a.value + b.value;
  if (detail::is_certain_nan(a) || detail::is_certain_nan(b)) return {value, 0};
  if (detail::is_undetermined(a) || detail::is_undetermined(b)) return {value, kUndetermined};
  if (std::isinf(a.value) || std::isinf(b.value)) return {value, 0};
  return rounded(value, a.error_bound + b.error_bound);
}

inline Expected Arithmetic::multiply(Expected a, Expected b) const {
  const double value = a.value * b.value;
  if (detail::is_certain_nan(a) || detail::is_certain_nan(b)) return {value, 0};
  if (detail::is_undetermined(a) || detail::is_undetermined(b)) return {value, kUndetermined};
  if (std::isinf(a.value) || std::isinf(b.value)) {
    return {value, detail::may_be_zero(a) || detail::may_be_zero(b) ? kUndetermined : 0};
  }
  return rounded(value, std::abs(a.value) * b.error_bound + std::abs(b.value) * a.error_bound +
                            a.error_bound * b.error_bound);
}

inline Expected Arithmetic::activate(AicfActivation activation, Expected x) const {
  if (activation == AICF_ACTIVATION_NONE) return x;
  if (activation == AICF_ACTIVATION_RELU) {
    return {x.value < 0 ? 0 : x.value, x.value + x.error_bound < 0 ? 0 : x.error_bound};
  }
  const double value = sdk::activate(activation, x.value);
  if (!std::isfinite(x.value)) return {value, x.error_bound};
  return {value, detail::kActivationSlope * x.error_bound +
                     detail::kActivationRoundings * roundoff * std::abs(x.value) + smallest};
}

inline double smallest_normal(AicfDtype dtype) {
  switch (dtype) {
    case AICF_F64: return DBL_MIN;
    case AICF_F16:
    case AICF_F8E5M2: return 0x1p-14;
    case AICF_F8E4M3: return 0x1p-6;
    default: return FLT_MIN;
  }
}

}  // namespace aicf::sdk
