// softmax along one axis.
#include <aicf/sdk/axis.hpp>
#include <aicf/sdk/readers.hpp>
#include <aicf/sdk/sum.hpp>
#include <cmath>
#include <unordered_map>

#include "ops/builtin.hpp"

namespace aicf::ops::softmax {
namespace {

using sdk::Call;

constexpr const char* kSignature = R"(
  x: T[...] alias, axis: int = -1 -> out: T[...];
  rows = ?; length = ?; sizes(rows, length); varying(rows); flops = 5 * count(...))";

constexpr AicfSoftmaxAttr kDefaults = AICF_SOFTMAX_ATTR_INIT;

/// The relative error of a fast exp(-distance), in roundoffs. That of its argument is amplified.
double exp_roundings(double distance) { return 4 * distance + 8; }

struct RowSummary {
  double max = -HUGE_VAL;
  double total = 0;      // of exp(x - max). NaN if max is not finite or some x is NaN.
  double roundings = 0;  // the relative error of the total, in roundoffs

  explicit RowSummary(const std::vector<double>& row) {
    double rises = 0;  // a one-pass kernel rescales its total whenever the maximum rises
    for (const double x : row) {
      if (x <= max) continue;
      max = x;
      ++rises;
    }
    double weighted_roundings = 0;
    for (const double x : row) {
      const double term = std::exp(x - max);
      total += term;
      if (term > 0) weighted_roundings += term * exp_roundings(max - x);
    }
    roundings = weighted_roundings / total +
                sdk::one_sided_roundings(static_cast<double>(row.size())) + 4 * rises;
  }
};

struct Softmax {
  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    const int axis = sdk::resolve_axis(call.attr(kDefaults).axis, x);
    result.set_sizes({sdk::length_product(sdk::shape_without(x, axis)), sdk::axis_length(x, axis)});
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(0);
    const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), x.dtype);
    const sdk::Rows rows(x, sdk::resolve_axis(call.attr(kDefaults).axis, x));
    sdk::ElementReader read(x, sdk::shape_of(x));
    std::unordered_map<int64_t, RowSummary> summaries;
    query.answer([&](int64_t index) -> sdk::Expected {
      const int64_t row = rows.row_of(index);
      auto found = summaries.find(row);
      if (found == summaries.end()) found = summaries.emplace(row, rows.read(row)).first;
      const RowSummary& summary = found->second;

      const double element = read(index);
      const double value = std::exp(element - summary.max) / summary.total;
      if (std::isnan(value) || std::isinf(element)) return {value, 0};
      if (value == 0) return {value, arithmetic.smallest};
      const double roundings = exp_roundings(summary.max - element) + summary.roundings;
      const double input_error = 4 * arithmetic.input(summary.max, x.dtype).error_bound;
      return {value, value * (arithmetic.roundoff * roundings + input_error) + arithmetic.smallest};
    });
  }
};

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(
      Softmax{},
      {.name = "softmax",
       .description = "exp(x) / sum(exp(x)) along one axis",
       .signature = kSignature,
       .samples = {"f32:48x128", "bf16:33x46", "f16:2x3x9x768", "bf16:5x4096", "f32:2x50257",
                   "f64:515", "f32:130x40 axis=0", "bf16:3x50x8 axis=-2", "f16:40x56.T axis=1"}}));
}

}  // namespace aicf::ops::softmax
