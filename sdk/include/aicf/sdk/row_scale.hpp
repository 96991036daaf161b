// For references of norms.
#pragma once

#include <aicf/sdk/sum.hpp>
#include <vector>

namespace aicf::sdk {

/// 1 / sqrt(mean((x - center)^2) + eps).
inline Expected row_scale(const std::vector<double>& row, Expected center, double eps,
                          const Arithmetic& arithmetic) {
  // For adding eps, and for a fast reciprocal square root.
  constexpr double kRootRoundings = 8;
  double squares = 0;
  bool special = false;
  for (const double x : row) {
    squares += (x - center.value) * (x - center.value);
    special = special || !std::isfinite(x);
  }
  const auto count = static_cast<double>(row.size());
  const double variance = squares / count;
  const double scale = 1 / std::sqrt(variance + eps);
  // An infinite mean square scales by 0, but PyTorch's CUDA kernel makes NaN of the row.
  if (special) return {scale, scale == 0 ? kUndetermined : 0};

  // A wrong center adds its square to a two-pass variance, and its product with the deviation to a
  // running one. Merging running variances multiplies by both counts.
  const double drift = center.error_bound * (center.error_bound + 2 * std::sqrt(variance));
  const double error =
      drift + arithmetic.roundoff * one_sided_roundings(count) * variance + arithmetic.smallest;
  if (!(count * count * (variance + error) <= arithmetic.largest) ||
      std::abs(variance + eps) <= (eps > 0 ? 0 : error) + 4 * arithmetic.smallest) {
    return {scale, kUndetermined};
  }
  const double share = error / (variance + eps);
  const double relative = share / 2 + share * share + kRootRoundings * arithmetic.roundoff;
  return {scale, std::isnan(scale) ? 0 : scale * relative};
}

}  // namespace aicf::sdk
