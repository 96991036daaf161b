// The float64 reference of gemm. docs/reference/error-bounds.md derives its error bound.
#include "ops/gemm/reference.hpp"

#include <aicf/sdk/readers.hpp>
#include <array>

#include "ops/gemm/bounds.hpp"

namespace aicf::ops::gemm {
namespace {

/// Tensor cores truncate their accumulator after at least this many tf32 products.
constexpr double kTf32ProductsPerTruncation = 4;
/// Truncating both factors to tf32 changes a product by at most this share.
constexpr double kTf32ProductError = 0x1p-9;
/// The products' shares scatter by 0.18 of that, and this is eight such deviations.
constexpr double kTf32Spread = 1.5;
constexpr double kLargestTf32 = 0x1.ffcp127;
constexpr double kSmallestTf32 = 0x1p-136;

/// A row of a or a column of b.
struct Line {
  std::vector<double> values;
  double largest = 0;  // among the finite ones
  bool vanishes_in_tf32 = false;
};

/// The lines of one factor.
class Lines {
 public:
  /// The lines run along dimension `k_from_end`, and are numbered along the other of the last two.
  Lines(const TensorDesc& tensor, int k_from_end)
      : tensor_(tensor),
        k_(static_cast<size_t>(sdk::broadcast_length(tensor, k_from_end))),
        k_stride_(sdk::broadcast_stride(tensor, k_from_end)),
        line_stride_(sdk::broadcast_stride(tensor, 3 - k_from_end)),
        cache_(sdk::broadcast_length(tensor, k_from_end)) {}

  const Line& at(int64_t matrix_offset, int64_t number) {
    const int64_t offset = matrix_offset + number * line_stride_;
    return cache_.at(offset, [&](Line& line) { convert(offset, line); });
  }

 private:
  void convert(int64_t offset, Line& line) const {
    line.values.resize(k_);
    sdk::read_line(tensor_, offset, k_stride_, line.values);
    line.largest = largest_finite(line.values);
    line.vanishes_in_tf32 = std::ranges::any_of(
        line.values, [](double value) { return std::abs(value) < kSmallestTf32 && value != 0; });
  }

  const TensorDesc& tensor_;
  size_t k_;
  int64_t k_stride_;
  int64_t line_stride_;
  sdk::LineCache<Line> cache_;
};

/// The scale of row or column `number`.
double scale_at(const TensorDesc* scale, int64_t number) {
  if (scale == nullptr) return 1;
  return sdk::load(*scale, sdk::element_count(*scale) == 1 ? 0 : number);
}

class GemmReference {
 public:
  GemmReference(const sdk::Call& call, AicfPrecision precision)
      : call_(call),
        a_(call.input(AICF_GEMM_A)),
        b_(call.input(AICF_GEMM_B)),
        shape_(sdk::shape_of(call.output())),
        attr_(call.attr<AicfGemmAttr>(AICF_GEMM_ATTR_INIT)),
        arithmetic_(sdk::Arithmetic::of(precision, a_.dtype)),
        tf32_(a_.dtype == AICF_F32 && attr_.allow_tf32 != 0 && precision == AICF_PRECISION_TF32),
        rows_(a_, 1),
        columns_(b_, 2) {
    const TensorDesc* c = call.optional_input(AICF_GEMM_C);
    if (c != nullptr && attr_.beta != 0) read_c_.emplace(*c, shape_);
    if (const auto* bias = call.optional_input(AICF_GEMM_BIAS)) read_bias_.emplace(*bias, shape_);
  }

  sdk::Expected operator()(int64_t index) {
    const int64_t n = shape_.back();
    const int64_t m = shape_[shape_.size() - 2];
    const int64_t column = index % n;
    const int64_t row = index / n % m;
    const int64_t matrix_start = index - row * n - column;
    const Line& a = rows_.at(sdk::offset_of(a_, shape_, matrix_start), row);
    const Line& b = columns_.at(sdk::offset_of(b_, shape_, matrix_start), column);
    sdk::Sum sum;
    sum.add_products(a.values, b.values);

    const std::array scales{attr_.alpha, scale_at(call_.optional_input(AICF_GEMM_A_SCALE), row),
                            scale_at(call_.optional_input(AICF_GEMM_B_SCALE), column)};
    sdk::Expected result =
        scaled(product(sum, a, b), scales, std::max(sum.ceiling(), largest(a, b)));
    if (read_c_) result = add(result, attr_.beta, (*read_c_)(index), sum);
    if (read_bias_) result = add(result, 1, (*read_bias_)(index), sum);
    return activated(arithmetic_, attr_.activation, result, call_.output().dtype);
  }

 private:
  static double largest(const Line& a, const Line& b) { return std::max(a.largest, b.largest); }

  [[nodiscard]] double roundings(const sdk::Sum& sum) const {
    return accumulator_roundings(sum, a_.dtype) +
           (tf32_ ? sum.count() / kTf32ProductsPerTruncation : 0);
  }

  [[nodiscard]] sdk::Expected product(const sdk::Sum& sum, const Line& a, const Line& b) const {
    // Tensor cores align a subnormal factor as if it were the smallest normal one.
    const double subnormal =
        std::max(sdk::smallest_normal(a_.dtype), arithmetic_.smallest) * b.largest +
        std::max(sdk::smallest_normal(b_.dtype), arithmetic_.smallest) * a.largest;
    const double size = sum.partial_size() + subnormal;
    double error = arithmetic_.roundoff * roundings(sum) * size;
    if (sdk::is_fp8(a_.dtype)) error += fp8_error(sum) * size;
    if (tf32_) {
      const bool loses_a_factor = sum.special() && (a.vanishes_in_tf32 || b.vanishes_in_tf32);
      if (loses_a_factor || largest(a, b) > kLargestTf32) return {sum.value(), sdk::kUndetermined};
      const double total = sum.special() ? 0 : std::abs(sum.value());
      error += kTf32ProductError * (total + kTf32Spread * sum.norm() + sum.count() * subnormal);
    }
    return sum.within(error, arithmetic_);
  }

  /// A kernel may scale the sum, or parts of it, or a factor, up to `ceiling`, and may take the
  /// scales in any order, or multiply them first. When alpha is 0, a BLAS does not read the factors
  /// at all.
  [[nodiscard]] sdk::Expected scaled(sdk::Expected product, const std::array<double, 3>& scales,
                                     double ceiling) const {
    const double scale = scales[0] * scales[1] * scales[2];
    double growth = 1;
    double shrinkage = 1;
    for (const double each : scales) (std::abs(each) > 1 ? growth : shrinkage) *= std::abs(each);
    const bool may_overflow = growth * std::max(1.0, ceiling) > arithmetic_.largest;
    const double least = shrinkage * std::min(1.0, std::abs(product.value));
    const bool may_underflow_first =
        growth > 1 && shrinkage < 1 && least > 0 && least < arithmetic_.smallest;
    const bool may_vanish = std::abs(scale) < arithmetic_.smallest && !std::isfinite(product.value);
    if (may_overflow || may_underflow_first || may_vanish) {
      return {product.value * scale, sdk::kUndetermined};
    }
    return scale == 1 ? product : arithmetic_.multiply(product, constant(scale));
  }

  [[nodiscard]] sdk::Expected add(sdk::Expected result, double factor, double value,
                                  const sdk::Sum& sum) const {
    return with_addend(arithmetic_, result, arithmetic_.multiply(constant(factor), {value, 0}),
                       roundings(sum));
  }

  /// A factor that the kernel rounds to its own arithmetic.
  [[nodiscard]] sdk::Expected constant(double value) const {
    return {value, std::isfinite(value) ? arithmetic_.roundoff * std::abs(value) : 0};
  }

  sdk::Call call_;
  const TensorDesc& a_;
  const TensorDesc& b_;
  std::span<const int64_t> shape_;
  AicfGemmAttr attr_;
  sdk::Arithmetic arithmetic_;
  bool tf32_;
  Lines rows_;
  Lines columns_;
  std::optional<sdk::ElementReader> read_c_;
  std::optional<sdk::ElementReader> read_bias_;
};

}  // namespace

void answer(const sdk::Call& call, const sdk::Reference& query) {
  query.answer(GemmReference(call, query.precision()));
}

}  // namespace aicf::ops::gemm
