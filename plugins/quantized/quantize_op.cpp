// aicf.quantize's contract and reference, and its variant for the CPU.
#include <aicf/sdk/arithmetic.hpp>
#include <aicf/sdk/readers.hpp>

#include "quantize.hpp"

namespace aicf::quantized {
namespace {

constexpr const char* kQuantizeSignature = R"(
  x: T[m, k], group: int = 128 -> codes: f8e4m3[m, k], scales: f32[ceil_div(k, group), m];
  T: f16|bf16|f32; group > 0; sizes(m, k); varying(m))";

/// The elements of one row and group, and the last ones that were asked for stay at hand.
class Groups {
 public:
  explicit Groups(const sdk::Call& call)
      : rows_(call.input(0), 1), size_(std::min(call.attr<QuantizeAttr>().group, rows_.length())) {}

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const std::vector<double>& values() const { return values_; }

  /// Reads a group, and gives its largest magnitude, or NaN if that is not finite.
  double read(int64_t row, int64_t group) {
    if (std::exchange(at_, {row, group}) == std::pair(row, group)) return largest_;
    values_.resize(std::min(size_, rows_.length() - group * size_));
    rows_.read(row, group * size_, values_);
    largest_ = 0;
    for (const double value : values_) {
      largest_ = std::isfinite(value) ? std::max(largest_, std::abs(value)) : NAN;
    }
    return largest_;
  }

 private:
  sdk::Rows rows_;
  int64_t size_;
  std::pair<int64_t, int64_t> at_{-1, -1};
  std::vector<double> values_;
  double largest_ = 0;
};

struct Quantize {
  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    const int64_t m = call.input(0).shape[0];
    const int64_t k = call.input(0).shape[1];
    Groups groups(call);
    const auto scale_at = [&](int64_t row, int64_t group) {
      return std::max(groups.read(row, group) / kLargestFp8, double{FLT_MIN});
    };
    query.answer([&](int64_t index) -> sdk::Expected {
      if (query.operand() == 2) {
        const double scale = scale_at(index % m, index / m);
        return {scale, std::isnan(scale) ? 0 : FLT_EPSILON * scale};
      }
      const double scale = scale_at(index / k, index % k / groups.size());
      if (std::isnan(scale)) return {0, sdk::kUndetermined};
      const double code = groups.values()[index % k % groups.size()] / scale;
      return {code, 3 * FLT_EPSILON * std::abs(code)};
    });
  }
};

struct QuantizeOnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    const int64_t m = call.input(0).shape[0];
    const int64_t k = call.input(0).shape[1];
    Groups groups(call);
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t group = 0; group * groups.size() < k; ++group) {
        const float scale = scale_for(static_cast<float>(groups.read(row, group)));
        sdk::store(call.output(1), group * m + row, scale);
        int64_t index = row * k + group * groups.size();
        for (const double value : groups.values())
          sdk::store(call.output(0), index++, value / scale);
      }
    }
  }
};

}  // namespace

void add_quantize_op(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      Quantize{}, {.name = kQuantizeOp,
                   .description = "rows in fp8, with a scale for each group of columns",
                   .signature = kQuantizeSignature,
                   .samples = {"bf16:37x512", "f16:5x400 group=64", "f32:9x46 group=1000"}}));
  plugin.add<QuantizeOnCpu>({.name = "quantize_cpu",
                             .op = kQuantizeOp,
                             .flags = kFlags | AICF_VARIANT_BATCH_INVARIANT,
                             .understands = "group"});
}

}  // namespace aicf::quantized
