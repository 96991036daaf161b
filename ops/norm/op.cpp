// rms_norm and layer_norm, over the last axis.
#include <aicf/sdk/readers.hpp>
#include <aicf/sdk/row_scale.hpp>
#include <cmath>
#include <optional>

#include "ops/builtin.hpp"

namespace aicf::ops::norm {
namespace {

using sdk::Call;

constexpr const char* kRmsNorm = R"(
  x: T[..., length] alias, weight?: T[length], eps: float = 1e-5 runtime -> out: T[..., length];
  rows = count(...); sizes(rows, length); varying(rows); flops = 4 * rows * length)";
constexpr const char* kLayerNorm = R"(
  x: T[..., length] alias, weight?: T[length], bias?: T[length], eps: float = 1e-5 runtime
  -> out: T[..., length];
  rows = count(...); sizes(rows, length); varying(rows); flops = 7 * rows * length)";

constexpr AicfNormAttr kDefaults = AICF_NORM_ATTR_INIT;

/// A row's elements become (x - center) * scale.
struct RowSummary {
  sdk::Expected center{0, 0};
  sdk::Expected scale{1, 0};
};

/// Rows with a large mean must stay accurate. So the sum's errors may be taken to fall one way only
/// where neighbours are too close for the sum to tell apart, and thus round alike.
sdk::Expected row_mean(const std::vector<double>& row, const sdk::Arithmetic& arithmetic) {
  sdk::Sum sum;
  sum.add(row);
  const double rounding = arithmetic.roundoff * sum.partial_size();
  size_t alike = 0;
  for (size_t i = 1; i < row.size(); ++i) alike += std::abs(row[i] - row[i - 1]) <= 2 * rounding;
  const double count = sum.count();
  const double roundings =
      8 * alike > row.size() ? sum.roundings(count) : sdk::scattered_roundings(count);
  const sdk::Expected total = sum.within(rounding * roundings, arithmetic);
  // An infinity makes NaN of the whole row, whatever else is in it.
  return sum.special() ? sdk::Expected{NAN, 0}
                       : sdk::Expected{total.value / count, total.error_bound / count};
}

struct Norm {
  bool centered;

  void reference(const Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(AICF_NORM_X);
    const auto shape = sdk::shape_of(x);
    const double eps = call.attr(kDefaults).eps;
    const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), x.dtype);
    const sdk::Rows rows(x, x.ndim - 1);
    std::optional<sdk::ElementReader> read_weight, read_bias;
    if (const auto* weight = call.optional_input(AICF_NORM_WEIGHT))
      read_weight.emplace(*weight, shape);
    if (const auto* bias = call.optional_input(AICF_NORM_BIAS)) read_bias.emplace(*bias, shape);

    int64_t current_row = -1;
    std::vector<double> row;
    RowSummary summary;
    query.answer([&](int64_t index) {
      if (std::exchange(current_row, index / rows.length()) != index / rows.length()) {
        row = rows.read(current_row);
        if (centered) summary.center = row_mean(row, arithmetic);
        summary.scale = sdk::row_scale(row, summary.center, eps, arithmetic);
      }
      const sdk::Expected deviation = arithmetic.add(
          {row[index % rows.length()], 0}, {-summary.center.value, summary.center.error_bound});
      sdk::Expected result = arithmetic.multiply(deviation, summary.scale);
      if (read_weight) {
        // Kernels multiply these three in any order, and one order may overflow alone.
        const sdk::Expected weight{(*read_weight)(index), 0};
        const sdk::Expected other =
            arithmetic.multiply(arithmetic.multiply(weight, summary.scale), deviation);
        result = arithmetic.multiply(result, weight);
        result.error_bound = std::max(result.error_bound, other.error_bound);
      }
      return read_bias ? arithmetic.add(result, {(*read_bias)(index), 0}) : result;
    });
  }
};

sdk::OpInfo norm_info(const char* name, const char* description, const char* signature,
                      std::vector<const char*> samples) {
  samples.insert(samples.end(),
                 {"f32:48x128", "bf16:33x46 weight=bf16:46", "f16:2x9x768 weight=f16:768 eps=1e-6",
                  "bf16:5x4096 weight=bf16:4096", "f32:2x50257", "f64:515 weight=f64:515 eps=0.25",
                  "f32:40x56.T weight=f32:40 eps=0.01"});
  return {.name = name,
          .description = description,
          .signature = signature,
          .samples = std::move(samples)};
}

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(
      sdk::make_op(Norm{.centered = false},
                   norm_info("rms_norm", "x / sqrt(mean(x^2) + eps) * weight, over the last axis",
                             kRmsNorm, {})));
  ops.push_back(sdk::make_op(
      Norm{.centered = true},
      norm_info(
          "layer_norm", "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis",
          kLayerNorm, {"bf16:24x768 weight=bf16:768 bias=bf16:768", "f32:7x1001 bias=f32:1001"})));
}

}  // namespace aicf::ops::norm
