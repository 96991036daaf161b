// rms_norm and layer_norm, over the last axis.
#include <cmath>
#include <cstddef>
#include <optional>

#include "ops/contract.hpp"
#include "ops/families.hpp"
#include "ops/reading.hpp"
#include "ops/sum.hpp"

namespace aicf::ops {
namespace {

using sdk::Call;

constexpr AicfNormAttr kDefaults = AICF_NORM_ATTR_INIT;
/// For adding eps, and for a fast reciprocal square root.
constexpr double kRootRoundings = 8;

/// A row's elements become (x - center) * scale.
struct RowSummary {
  Expected center{0, 0};
  Expected scale{1, 0};
};

/// Rows with a large mean must stay accurate. So the sum's errors may be taken to fall one way only
/// where neighbours are too close for the sum to tell apart, and thus round alike.
Expected row_mean(const std::vector<double>& row, const Arithmetic& arithmetic) {
  Sum sum;
  sum.add(row);
  const double rounding = arithmetic.roundoff * sum.partial_size();
  size_t alike = 0;
  for (size_t i = 1; i < row.size(); ++i) alike += std::abs(row[i] - row[i - 1]) <= 2 * rounding;
  const double count = sum.count();
  const double roundings =
      8 * alike > row.size() ? sum.roundings(count) : scattered_roundings(count);
  const Expected total = sum.within(rounding * roundings, arithmetic);
  // An infinity makes NaN of the whole row, whatever else is in it.
  return sum.special() ? Expected{NAN, 0}
                       : Expected{total.value / count, total.error_bound / count};
}

/// 1 / sqrt(mean((x - center)^2) + eps).
Expected row_scale(const std::vector<double>& row, Expected center, double eps,
                   const Arithmetic& arithmetic) {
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

void check_parameter(const char* name, const TensorDesc* parameter, const TensorDesc& x) {
  if (parameter == nullptr) return;
  const auto row_shape = sdk::shape_of(x).last(1);
  if (parameter->dtype == x.dtype && parameter->ndim == 1 &&
      sdk::lengths_match(parameter->shape[0], row_shape[0])) {
    return;
  }
  throw sdk::invalid(operand_text("x", x) + " and " + operand_text(name, *parameter) + ", but " +
                     name + " must be " + std::string(sdk::dtype_name(x.dtype)) +
                     sdk::shape_text(row_shape));
}

struct Norm {
  bool centered;

  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(AICF_NORM_X);
    require_float("x", x);
    if (x.ndim == 0) throw sdk::invalid(operand_text("x", x) + ", but needs an axis to normalise");
    check_parameter("weight", call.optional_input(AICF_NORM_WEIGHT), x);
    check_parameter("bias", call.optional_input(AICF_NORM_BIAS), x);
    infer_row_map(x, x.ndim - 1, centered ? 7 : 4, result);
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(AICF_NORM_X);
    const auto shape = sdk::shape_of(x);
    const double eps = call.attr(kDefaults).eps;
    const Arithmetic arithmetic = Arithmetic::of(query.precision(), x.dtype);
    const Rows rows(x, x.ndim - 1);
    std::optional<ElementReader> read_weight, read_bias;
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
        summary.scale = row_scale(row, summary.center, eps, arithmetic);
      }
      const Expected deviation = arithmetic.add(
          {row[index % rows.length()], 0}, {-summary.center.value, summary.center.error_bound});
      Expected result = arithmetic.multiply(deviation, summary.scale);
      if (read_weight) {
        // Kernels multiply these three in any order, and one order may overflow alone.
        const Expected weight{(*read_weight)(index), 0};
        const Expected other =
            arithmetic.multiply(arithmetic.multiply(weight, summary.scale), deviation);
        result = arithmetic.multiply(result, weight);
        result.error_bound = std::max(result.error_bound, other.error_bound);
      }
      return read_bias ? arithmetic.add(result, {(*read_bias)(index), 0}) : result;
    });
  }
};

sdk::OpInfo norm_info(const char* name, const char* description,
                      std::vector<sdk::OperandInfo> operands, std::vector<const char*> samples) {
  samples.insert(samples.end(),
                 {"f32:48x128", "bf16:33x46 weight=bf16:46", "f16:2x9x768 weight=f16:768 eps=1e-6",
                  "bf16:5x4096 weight=bf16:4096", "f32:2x50257", "f64:515 weight=f64:515 eps=0.25",
                  "f32:40x56.T weight=f32:40 eps=0.01"});
  return {.name = name,
          .description = description,
          .operands = std::move(operands),
          .attrs = {{"eps", AICF_ATTR_FLOAT, offsetof(AicfNormAttr, eps), AICF_ATTR_RUNTIME}},
          .default_attr = &kDefaults,
          .sizes = row_sizes(),
          .samples = std::move(samples)};
}

}  // namespace

void add_norm_ops(OpList& ops) {
  constexpr sdk::OperandInfo weight{"weight", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL};
  constexpr sdk::OperandInfo bias{"bias", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL};
  ops.push_back(
      sdk::make_op(Norm{.centered = false},
                   norm_info("rms_norm", "x / sqrt(mean(x^2) + eps) * weight, over the last axis",
                             {kAliasableX, weight, kOut}, {})));
  ops.push_back(sdk::make_op(
      Norm{.centered = true},
      norm_info("layer_norm",
                "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis",
                {kAliasableX, weight, bias, kOut},
                {"bf16:24x768 weight=bf16:768 bias=bf16:768", "f32:7x1001 bias=f32:1001"})));
}

}  // namespace aicf::ops
