// The float64 reference of gemm. docs/ops.md derives its error bound.
#include "ops/gemm_reference.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "ops/reading.hpp"
#include "ops/sum.hpp"

namespace aicf::ops {
namespace {

/// Tensor cores truncate their accumulator after at least this many products.
constexpr double kProductsPerTruncation = 8;
constexpr double kTf32ProductsPerTruncation = 4;
/// Truncating both factors to tf32 changes a product by at most this share.
constexpr double kTf32ProductError = 0x1p-9;
/// The products' shares scatter by 0.18 of that, and this is eight such deviations.
constexpr double kTf32Spread = 1.5;
constexpr double kLargestTf32 = 0x1.ffcp127;
constexpr double kSmallestTf32 = 0x1p-136;
/// fp8 tensor cores keep 14 bits, over blocks of this many products that are then added in f32.
constexpr double kFp8Roundoff = 0x1p-13;
constexpr double kFp8Block = 128;
/// The hardware's tanh is within about 2^-11, and gelu multiplies it by x / 2.
constexpr double kHardwareGeluError = 0.6 * 0x1p-11;

/// A row of a or a column of b.
struct Line {
  std::vector<double> values;
  double largest = 0;  // among the finite ones
  bool vanishes_in_tf32 = false;
};

/// Converts the lines of one factor, and keeps the recent ones: many elements share each.
class Lines {
 public:
  /// The lines run along dimension `k_from_end`, and are numbered along the other of the last two.
  Lines(const TensorDesc& tensor, int k_from_end)
      : tensor_(tensor),
        k_(static_cast<size_t>(sdk::broadcast_length(tensor, k_from_end))),
        k_stride_(sdk::broadcast_stride(tensor, k_from_end)),
        line_stride_(sdk::broadcast_stride(tensor, 3 - k_from_end)) {}

  const Line& at(int64_t matrix_offset, int64_t number) {
    const int64_t offset = matrix_offset + number * line_stride_;
    if (const auto found = kept_.find(offset); found != kept_.end()) return found->second;
    // Once full it stays as it is, which serves a scan that repeats better than any eviction.
    Line& line = kept_.size() * (k_ + kOverhead) < kKeptValues ? kept_[offset] : scratch_;
    if (&line == &scratch_ && std::exchange(scratch_offset_, offset) == offset) return line;
    convert(offset, line);
    return line;
  }

 private:
  static constexpr size_t kKeptValues = size_t{1} << 22;
  static constexpr size_t kOverhead = 16;

  void convert(int64_t offset, Line& line) const {
    line.values.resize(k_);
    read_line(tensor_, offset, k_stride_, line.values);
    double largest = 0;
    bool vanishes = false;
    for (const double value : line.values) {
      const double size = std::abs(value);
      if (size > largest && std::isfinite(size)) largest = size;
      if (size < kSmallestTf32 && size != 0) vanishes = true;
    }
    line.largest = largest;
    line.vanishes_in_tf32 = vanishes;
  }

  const TensorDesc& tensor_;
  size_t k_;
  int64_t k_stride_;
  int64_t line_stride_;
  std::unordered_map<int64_t, Line> kept_;
  Line scratch_;
  std::optional<int64_t> scratch_offset_;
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
        arithmetic_(Arithmetic::of(precision, a_.dtype)),
        tf32_(a_.dtype == AICF_F32 && attr_.allow_tf32 != 0 && precision == AICF_PRECISION_TF32),
        rows_(a_, 1),
        columns_(b_, 2) {
    const TensorDesc* c = call.optional_input(AICF_GEMM_C);
    if (c != nullptr && attr_.beta != 0) read_c_.emplace(*c, shape_);
    if (const auto* bias = call.optional_input(AICF_GEMM_BIAS)) read_bias_.emplace(*bias, shape_);
  }

  Expected operator()(int64_t index) {
    const int64_t n = shape_.back();
    const int64_t m = shape_[shape_.size() - 2];
    const int64_t column = index % n;
    const int64_t row = index / n % m;
    const int64_t matrix_start = index - row * n - column;
    const Line& a = rows_.at(sdk::offset_of(a_, shape_, matrix_start), row);
    const Line& b = columns_.at(sdk::offset_of(b_, shape_, matrix_start), column);
    Sum sum;
    sum.add_products(a.values, b.values);

    const double scale = attr_.alpha * scale_at(call_.optional_input(AICF_GEMM_A_SCALE), row) *
                         scale_at(call_.optional_input(AICF_GEMM_B_SCALE), column);
    Expected result = scaled(product(sum, a, b), scale, std::max(sum.ceiling(), largest(a, b)));
    if (read_c_) result = add(result, attr_.beta, (*read_c_)(index), sum);
    if (read_bias_) result = add(result, 1, (*read_bias_)(index), sum);
    return activate(result);
  }

 private:
  static double largest(const Line& a, const Line& b) { return std::max(a.largest, b.largest); }

  /// The roundings of the accumulator. Truncations all err toward zero, so they never cancel.
  [[nodiscard]] double roundings(const Sum& sum) const {
    const double rounded = sum.roundings(sum.count());
    if (tf32_) return rounded + sum.count() / kTf32ProductsPerTruncation;
    return sdk::dtype_size(a_.dtype) < 4 ? rounded + sum.count() / kProductsPerTruncation : rounded;
  }

  [[nodiscard]] Expected product(const Sum& sum, const Line& a, const Line& b) const {
    // Tensor cores align a subnormal factor as if it were the smallest normal one.
    const double subnormal = std::max(smallest_normal(a_.dtype), arithmetic_.smallest) * b.largest +
                             std::max(smallest_normal(b_.dtype), arithmetic_.smallest) * a.largest;
    const double size = sum.partial_size() + subnormal;
    double error = arithmetic_.roundoff * roundings(sum) * size;
    if (sdk::is_fp8(a_.dtype)) {
      error += kFp8Roundoff * sum.roundings(std::min(sum.count(), kFp8Block)) * size;
    }
    if (tf32_) {
      const bool loses_a_factor = sum.special() && (a.vanishes_in_tf32 || b.vanishes_in_tf32);
      if (loses_a_factor || largest(a, b) > kLargestTf32) return {sum.value(), kUndetermined};
      const double total = sum.special() ? 0 : std::abs(sum.value());
      error += kTf32ProductError * (total + kTf32Spread * sum.norm() + sum.count() * subnormal);
    }
    return sum.within(error, arithmetic_);
  }

  /// A kernel may scale the sum, or parts of it, or a factor, up to `ceiling`. When alpha is 0, a
  /// BLAS does not read the factors at all.
  [[nodiscard]] Expected scaled(Expected product, double scale, double ceiling) const {
    const bool may_overflow = std::max(1.0, std::abs(scale)) * ceiling > arithmetic_.largest;
    const bool may_vanish = std::abs(scale) < arithmetic_.smallest && !std::isfinite(product.value);
    if (may_overflow || may_vanish || std::isinf(scale)) {
      return {product.value * scale, kUndetermined};
    }
    return scale == 1 ? product : arithmetic_.multiply(product, constant(scale));
  }

  /// A kernel may start its accumulator from an addend, which then takes part in every rounding.
  [[nodiscard]] Expected add(Expected result, double factor, double value, const Sum& sum) const {
    Expected addend = arithmetic_.multiply(constant(factor), {value, 0});
    if (std::isfinite(addend.value)) {
      addend.error_bound += arithmetic_.roundoff * roundings(sum) * std::abs(addend.value);
    }
    return arithmetic_.add(result, addend);
  }

  /// A factor that the kernel rounds to its own arithmetic.
  [[nodiscard]] Expected constant(double value) const {
    return {value, std::isfinite(value) ? arithmetic_.roundoff * std::abs(value) : 0};
  }

  [[nodiscard]] Expected activate(Expected x) const {
    Expected result = arithmetic_.activate(attr_.activation, x);
    if (attr_.activation == AICF_ACTIVATION_GELU_TANH && sdk::is_half(call_.output().dtype) &&
        std::isfinite(x.value)) {
      result.error_bound += kHardwareGeluError * std::abs(x.value);
    }
    return result;
  }

  sdk::Call call_;
  const TensorDesc& a_;
  const TensorDesc& b_;
  std::span<const int64_t> shape_;
  AicfGemmAttr attr_;
  Arithmetic arithmetic_;
  bool tf32_;
  Lines rows_;
  Lines columns_;
  std::optional<ElementReader> read_c_;
  std::optional<ElementReader> read_bias_;
};

}  // namespace

void gemm_reference(const sdk::Call& call, const sdk::Reference& query) {
  query.answer(GemmReference(call, query.precision()));
}

}  // namespace aicf::ops
