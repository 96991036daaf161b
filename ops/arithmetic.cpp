#include "ops/arithmetic.hpp"

#include <aicf/sdk/activation.hpp>
#include <cfloat>
#include <cmath>

namespace aicf::ops {
namespace {

/// Fast exponentials, reciprocals and erf stay within this many roundoffs of the argument.
constexpr double kActivationRoundings = 8;
/// The steepest slope of gelu, which is steeper than silu.
constexpr double kActivationSlope = 1.13;

bool is_undetermined(Expected x) { return x.error_bound == kUndetermined; }
bool is_certain_nan(Expected x) { return std::isnan(x.value) && !is_undetermined(x); }
bool may_be_zero(Expected x) { return x.error_bound > 0 && std::abs(x.value) <= x.error_bound; }

}  // namespace

Arithmetic Arithmetic::of(AicfPrecision precision, AicfDtype dtype) {
  if (precision == AICF_PRECISION_F16) return {0x1p-11, 0x1p-14, 65504};
  if (precision == AICF_PRECISION_BF16) return {0x1p-8, FLT_MIN, 0x1.fep127};
  // Twice f64's own roundoff, since the reference errs as much as the kernel.
  if (dtype == AICF_F64) return {0x1p-52, DBL_MIN, DBL_MAX};
  return {0x1p-24, FLT_MIN, FLT_MAX};
}

Expected Arithmetic::input(double value, AicfDtype dtype) const {
  const bool holds_dtype = roundoff <= of(AICF_PRECISION_FULL, dtype).roundoff;
  return holds_dtype || !std::isfinite(value) ? Expected{value, 0} : rounded(value, 0);
}

Expected Arithmetic::rounded(double value, double inherited_error) const {
  const double magnitude = std::abs(value) + inherited_error;
  if (!(magnitude <= largest)) return {value, kUndetermined};
  return {value, inherited_error + roundoff * magnitude + smallest};
}

Expected Arithmetic::add(Expected a, Expected b) const {
  const double value = a.value + b.value;
  if (is_certain_nan(a) || is_certain_nan(b)) return {value, 0};
  if (is_undetermined(a) || is_undetermined(b)) return {value, kUndetermined};
  if (std::isinf(a.value) || std::isinf(b.value)) return {value, 0};
  return rounded(value, a.error_bound + b.error_bound);
}

Expected Arithmetic::multiply(Expected a, Expected b) const {
  const double value = a.value * b.value;
  if (is_certain_nan(a) || is_certain_nan(b)) return {value, 0};
  if (is_undetermined(a) || is_undetermined(b)) return {value, kUndetermined};
  if (std::isinf(a.value) || std::isinf(b.value)) {
    return {value, may_be_zero(a) || may_be_zero(b) ? kUndetermined : 0};
  }
  return rounded(value, std::abs(a.value) * b.error_bound + std::abs(b.value) * a.error_bound +
                            a.error_bound * b.error_bound);
}

Expected Arithmetic::activate(AicfActivation activation, Expected x) const {
  if (activation == AICF_ACTIVATION_NONE) return x;
  if (activation == AICF_ACTIVATION_RELU) {
    return {x.value < 0 ? 0 : x.value, x.value + x.error_bound < 0 ? 0 : x.error_bound};
  }
  const double value = sdk::activate(activation, x.value);
  if (!std::isfinite(x.value)) return {value, x.error_bound};
  return {value, kActivationSlope * x.error_bound +
                     kActivationRoundings * roundoff * std::abs(x.value) + smallest};
}

double smallest_normal(AicfDtype dtype) {
  switch (dtype) {
    case AICF_F64: return DBL_MIN;
    case AICF_F16:
    case AICF_F8E5M2: return 0x1p-14;
    case AICF_F8E4M3: return 0x1p-6;
    default: return FLT_MIN;
  }
}

}  // namespace aicf::ops
