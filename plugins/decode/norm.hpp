// The norm of a row or a head, on the host.
#pragma once

#include <aicf/sdk/row_scale.hpp>

#include "host.hpp"

namespace aicf::decode {

/// 1 / sqrt(mean(x^2) + eps)
inline double norm_scale(double squares, int64_t count, const Gain& gain) {
  return 1 / std::sqrt(squares / static_cast<double>(count) + gain.eps);
}

/// An element of a row whose sdk::row_scale is `scale`.
inline sdk::Expected expected_norm(double x, sdk::Expected scale, const Gain& gain, int64_t column,
                                   const sdk::Arithmetic& arithmetic) {
  const sdk::Expected factor = arithmetic.add({gain.offset, 0}, {read(gain.values, 0, column), 0});
  sdk::Expected result = arithmetic.multiply(arithmetic.multiply({x, 0}, scale), factor);
  // Kernels multiply these three in any order, and one order may overflow alone.
  const sdk::Expected other = arithmetic.multiply(arithmetic.multiply(factor, scale), {x, 0});
  result.error_bound = std::max(result.error_bound, other.error_bound);
  return result;
}

}  // namespace aicf::decode
