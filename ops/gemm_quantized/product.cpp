#include "ops/gemm_quantized/product.hpp"

#include <aicf/sdk/readers.hpp>

namespace aicf::ops::gemm_quantized {
namespace {

/// Row `row` of a matrix, or of that of an expert.
std::vector<double> row_of(const TensorDesc& tensor, int64_t expert, int64_t row) {
  std::vector<double> values(static_cast<size_t>(sdk::broadcast_length(tensor, 1)));
  sdk::read_line(tensor,
                 expert * sdk::broadcast_stride(tensor, 3) + row * sdk::broadcast_stride(tensor, 2),
                 sdk::broadcast_stride(tensor, 1), values);
  return values;
}

double rounded(AicfDtype half, double value) {
  return half == AICF_F16 ? static_cast<double>(sdk::Float16(value))
                          : static_cast<double>(sdk::BFloat16(value));
}

}  // namespace

Product::Product(const Factors& factors, AicfPrecision precision)
    : factors_(factors),
      k_(factors.a->shape[1]),
      arithmetic_(sdk::Arithmetic::of(precision, factors.a->dtype)),
      rows_(k_),
      weights_(4 * k_) {}

void Product::scale(Line& line, std::span<const double> scales, AicfDtype rounded_to) const {
  const auto is_infinite = [](double value) { return std::isinf(value); };
  line.largest_unscaled = gemm::largest_finite(line.values);
  line.largest_scale = scales.empty() ? 1 : gemm::largest_finite(scales);
  line.has_infinity = !scales.empty() && (std::ranges::any_of(line.values, is_infinite) ||
                                          std::ranges::any_of(scales, is_infinite));
  const bool rounds = !scales.empty() && sdk::is_half(rounded_to);
  for (auto& rounding : line.roundings) rounding.resize(rounds ? line.values.size() : 0);
  for (size_t group = 0, j = 0; group < scales.size(); ++group) {
    const double coarse = rounds ? rounded(rounded_to, scales[group]) : 0;
    for (const size_t end = j + std::min<size_t>(factors_.group, line.values.size() - j); j < end;
         ++j) {
      const double exact = line.values[j] * scales[group];
      if (rounds) {
        line.roundings[0][j] = rounded(rounded_to, exact) - exact;
        line.roundings[1][j] = rounded(rounded_to, line.values[j] * coarse) - exact;
        line.roundings[2][j] = line.values[j] * coarse - exact;
      }
      line.values[j] = exact;
    }
  }
}

void Product::read_row(int64_t row, Line& line) const {
  line.values = row_of(*factors_.a, 0, row);
  const TensorDesc* scales = factors_.a_scales;
  scale(line, scales != nullptr ? row_of(*scales, 0, row) : std::vector<double>(), AICF_DTYPE_NONE);
}

void Product::read_weights(int64_t expert, int64_t row, Line& line) const {
  line.values = row_of(*factors_.weight, expert, row);
  if (factors_.scales == nullptr) return scale(line, {}, AICF_DTYPE_NONE);
  const std::vector<double> scales = row_of(*factors_.scales, expert, row / factors_.group_rows);
  const std::vector<double> zeros =
      factors_.zeros != nullptr
          ? row_of(*factors_.zeros, expert, row / factors_.group_rows)
          : std::vector<double>(scales.size(), factors_.weight->dtype == AICF_U4 ? 8 : 0);
  for (int64_t j = 0; j < k_; ++j) line.values[j] -= zeros[j / factors_.group];
  scale(line, scales, factors_.a->dtype);
}

sdk::Expected Product::at(int64_t row, int64_t expert, int64_t column,
                          std::span<const double> addends) {
  const Line& a = rows_.at(row, [&](Line& line) { read_row(row, line); });
  const Line& w = weights_.at(expert * sdk::broadcast_length(*factors_.weight, 2) + column,
                              [&](Line& line) { read_weights(expert, column, line); });
  sdk::Sum sum;
  sum.add_products(a.values, w.values);

  // A kernel may apply a scale to a factor or to a group's sum. Either may overflow or underflow
  // where the other does not, and infinities meet zeros in other places.
  const double scales = std::max(1.0, a.largest_scale) * std::max(1.0, w.largest_scale);
  const double a_size = std::max(1.0, a.largest_unscaled);
  const double w_size = std::max(1.0, w.largest_unscaled);
  const bool is_scaled = factors_.scales != nullptr;
  if (is_scaled &&
      (a.has_infinity || w.has_infinity || (sum.special() && !std::isnan(sum.value())) ||
       !(scales * a_size * w_size * sum.count() <= arithmetic_.largest))) {
    return {sum.value(), sdk::kUndetermined};
  }

  // Tensor cores align a subnormal factor as if it were the smallest normal one.
  const AicfDtype dtype = factors_.a->dtype;
  const double subnormal =
      std::max(sdk::smallest_normal(dtype), arithmetic_.smallest) * a.largest_scale *
      (w.largest_unscaled * w.largest_scale + a.largest_unscaled * std::max(1.0, w.largest_scale));
  const double size = sum.partial_size() + subnormal;
  const double roundings = gemm::accumulator_roundings(sum, dtype) + (is_scaled ? 4 : 0);
  double error =
      (arithmetic_.roundoff * roundings + (sdk::is_fp8(dtype) ? gemm::fp8_error(sum) : 0)) * size;
  if (is_scaled) error += sum.count() * arithmetic_.smallest * scales * a_size * w_size;

  double of_weights = 0;
  for (const std::vector<double>& rounding : w.roundings) {
    if (rounding.empty() || sum.special()) continue;
    sdk::Sum deviation;
    deviation.add_products(a.values, rounding);
    if (deviation.special()) return {sum.value(), sdk::kUndetermined};
    // All of the weights may be rounded, or those of some part of the sum.
    of_weights = std::max(of_weights, deviation.partial_size() + 3 * deviation.norm());
  }

  sdk::Expected result = sum.within(error + of_weights, arithmetic_);
  for (const double addend : addends) {
    result = gemm::with_addend(arithmetic_, result, arithmetic_.multiply({1, 0}, {addend, 0}),
                               roundings);
  }
  return result;
}

}  // namespace aicf::ops::gemm_quantized
