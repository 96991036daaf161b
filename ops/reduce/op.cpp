// reduce: sums, means, maxima and minima over one axis or over all.
#include <aicf/sdk/axis.hpp>
#include <aicf/sdk/readers.hpp>
#include <aicf/sdk/sum.hpp>
#include <algorithm>
#include <cmath>

#include "ops/builtin.hpp"

namespace aicf::ops::reduce {
namespace {

using sdk::Call;

constexpr const char* kSignature = R"(
  x: T[...], kind: sum|mean|max|min = sum, axis: int = none, keepdim: bool = false -> out: T[?];
  rows = ?; length = ?; sizes(rows, length); varying(rows))";

constexpr AicfReduceAttr kDefaults = AICF_REDUCE_ATTR_INIT;

/// Gives the elements behind one result a piece at a time, since there may be billions.
class Pieces {
 public:
  Pieces(const TensorDesc& x, int64_t axis)
      : rows_(x, sdk::resolve_axis(axis == AICF_ABSENT ? -1 : axis, x)),
        rows_per_result_(
            axis == AICF_ABSENT ? sdk::length_product(sdk::shape_without(x, x.ndim - 1)) : 1),
        buffer_(static_cast<size_t>(std::min(rows_.length(), kLongest))) {}

  template <class Visitor>
  void for_each(int64_t result, Visitor visit) {
    if (rows_.length() == 0) return;
    for (int64_t row = result * rows_per_result_; row < (result + 1) * rows_per_result_; ++row) {
      for (int64_t first = 0; first < rows_.length(); first += kLongest) {
        const auto piece = std::span(buffer_).first(std::min(kLongest, rows_.length() - first));
        rows_.read(row, first, piece);
        visit(piece);
      }
    }
  }

 private:
  static constexpr int64_t kLongest = 4096;

  sdk::Rows rows_;
  int64_t rows_per_result_;
  std::vector<double> buffer_;
};

/// The maximum for a `sign` of 1, and the minimum for -1. NaN wins.
double extreme(Pieces& pieces, int64_t result, double sign) {
  double best = -HUGE_VAL;
  pieces.for_each(result, [&](std::span<const double> piece) {
    for (const double value : piece) {
      if (sign * value > best || std::isnan(value)) best = sign * value;
    }
  });
  return sign * best;
}

struct Reduce {
  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    const AicfReduceAttr attr = call.attr(kDefaults);
    sdk::Shape shape(attr.keepdim != 0 ? x.ndim : 0, 1);
    int64_t length = sdk::length_product(sdk::shape_of(x));
    if (attr.axis != AICF_ABSENT) {
      const int axis = sdk::resolve_axis(attr.axis, x);
      length = sdk::axis_length(x, axis);
      shape = sdk::shape_without(x, axis);
      if (attr.keepdim != 0 && x.ndim > 0) shape.insert(shape.begin() + axis, 1);
    }
    if (length == 0 && attr.kind >= AICF_REDUCE_MAX) {
      throw sdk::invalid("x is " + sdk::tensor_text(x) +
                         ", and there is no max or min of no elements");
    }
    const int64_t rows = sdk::length_product(shape);
    result.set_output(x.dtype, shape);
    result.set_sizes({rows, length});
    result.set_flops(1, {rows, length});
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(0);
    const AicfReduceAttr attr = call.attr(kDefaults);
    const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), x.dtype);
    Pieces pieces(x, attr.axis);
    query.answer([&](int64_t index) -> sdk::Expected {
      if (attr.kind >= AICF_REDUCE_MAX) {
        const double sign = attr.kind == AICF_REDUCE_MAX ? 1 : -1;
        return arithmetic.input(extreme(pieces, index, sign), x.dtype);
      }
      sdk::Sum sum;
      pieces.for_each(index, [&](std::span<const double> piece) { sum.add(piece); });
      const sdk::Expected total = sum.expected(arithmetic);
      if (attr.kind == AICF_REDUCE_SUM) return total;
      return {total.value / sum.count(), total.error_bound / std::max(sum.count(), 1.0)};
    });
  }
};

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(
      Reduce{},
      {.name = "reduce",
       .description = "the sum, mean, max or min of x, over one axis or over all",
       .signature = kSignature,
       .samples = {"f32:48x256 axis=-1", "bf16:33x46 axis=1 kind=mean",
                   "f16:5x4104 axis=-1 kind=max keepdim=true", "bf16:2x70001 axis=1",
                   "f32:300x72 axis=0", "bf16:129x64 axis=0 kind=min",
                   "f16:3x50x7 axis=1 kind=mean keepdim=true", "f32:40x56.T axis=-1 kind=max",
                   "f64:4x9x5x6 axis=-3", "f32:100003", "bf16:64x96 kind=mean",
                   "f16:3x24x40.T kind=min keepdim=true", "f64:515 kind=max"}}));
}

}  // namespace aicf::ops::reduce
