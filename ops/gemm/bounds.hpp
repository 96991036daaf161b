// What the references of matrix products share. docs/reference/error-bounds.md derives the bounds.
#pragma once

#include <aicf/sdk/line_cache.hpp>
#include <aicf/sdk/sum.hpp>

namespace aicf::ops::gemm {

/// The roundings of an accumulator. For factors of 16 bits or fewer, tensor cores truncate it after
/// at least 8 products. Truncations all err toward zero, so they never cancel.
inline double accumulator_roundings(const sdk::Sum& sum, AicfDtype factors) {
  return sum.roundings(sum.count()) + (sdk::dtype_size(factors) < 4 ? sum.count() / 8 : 0);
}

/// As a share of the partial sums. fp8 tensor cores keep 14 bits, over blocks of 128 products that
/// are then added in f32.
inline double fp8_error(const sdk::Sum& sum) {
  return 0x1p-13 * sum.roundings(std::min(sum.count(), 128.0));
}

/// A kernel may start its accumulator from an addend, which then takes part in every rounding.
inline sdk::Expected with_addend(const sdk::Arithmetic& arithmetic, sdk::Expected result,
                                 sdk::Expected addend, double roundings) {
  if (std::isfinite(addend.value)) {
    addend.error_bound += arithmetic.roundoff * roundings * std::abs(addend.value);
  }
  return arithmetic.add(result, addend);
}

inline sdk::Expected activated(const sdk::Arithmetic& arithmetic, AicfActivation activation,
                               sdk::Expected x, AicfDtype output) {
  // The hardware's tanh is within about 2^-11, and gelu multiplies it by x / 2.
  constexpr double kHardwareGeluError = 0.6 * 0x1p-11;
  sdk::Expected result = arithmetic.activate(activation, x);
  if (activation == AICF_ACTIVATION_GELU_TANH && sdk::is_half(output) && std::isfinite(x.value)) {
    result.error_bound += kHardwareGeluError * std::abs(x.value);
  }
  return result;
}

/// The largest magnitude among the finite values.
inline double largest_finite(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (std::abs(value) > largest && std::isfinite(value)) largest = std::abs(value);
  }
  return largest;
}

}  // namespace aicf::ops::gemm
