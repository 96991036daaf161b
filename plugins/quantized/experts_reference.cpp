#include "experts_reference.hpp"

#include <aicf/sdk/line_cache.hpp>
#include <aicf/sdk/readers.hpp>
#include <aicf/sdk/sum.hpp>
#include <map>
#include <numeric>

namespace aicf::quantized::experts {
namespace {

/// A row of weights. A kernel may keep them exact, or round them, them and their scales, or only
/// their scales. `changes` is what each of the three would add, if the weights are quantised.
struct Line {
  std::vector<double> values;
  std::vector<std::vector<double>> changes;
};

using Rows = std::span<const std::vector<double>>;

std::vector<double> row_of(const TensorDesc& tensor, int64_t expert, int64_t row) {
  return sdk::Rows(tensor, tensor.ndim - 1).read(expert * tensor.shape[tensor.ndim - 2] + row);
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

class LayerReference {
 public:
  LayerReference(const sdk::Call& call, AicfPrecision precision)
      : call_(call),
        attr_(call.attr<Attr>()),
        is_f16_(call.input(kX).dtype == AICF_F16),
        wide_(sdk::Arithmetic::of(precision, call.input(kX).dtype)),
        narrow_(sdk::Arithmetic::of(is_f16_ ? AICF_PRECISION_F16 : AICF_PRECISION_BF16, AICF_F32)),
        lines_{sdk::LineCache<Line>(call.input(kGateUp).shape[2]),
               sdk::LineCache<Line>(call.input(kDown).shape[2])} {
    if (is_f16_) narrow_.smallest = 0x1p-25;  // its subnormal values are kept
  }

  sdk::Expected at(int64_t token, int64_t column) {
    if (std::exchange(token_, token) != token) find_uses();
    sdk::Expected total{0, 0};
    for (const auto& [expert, use] : uses_) {
      const sdk::Expected output = output_of(expert, use, column);
      for (const double weight : use.weights)
        total = wide_.add(total, wide_.multiply({weight, 0}, output));
    }
    return total;
  }

 private:
  /// Of one expert by the token, which may name it in several slots.
  struct Use {
    std::vector<double> weights;
    Line hidden{};
    std::vector<double> errors{};  // of the hidden values, in f32
    bool is_open = false;
  };

  [[nodiscard]] double narrowed(double value) const {
    return is_f16_ ? static_cast<double>(sdk::Float16(value))
                   : static_cast<double>(sdk::BFloat16(value));
  }

  /// `layer` is 0 for gate_up and 1 for down. The result lasts until that layer's next.
  const Line& weights_of(uint32_t layer, int64_t expert, int64_t row) {
    return lines_[layer].at(expert * call_.input(kGateUp + layer).shape[1] + row, [&](Line& line) {
      line.values = row_of(call_.input(kGateUp + layer), expert, row);
      if (call_.optional_input(kGateUpScales) != nullptr) dequantize(layer, expert, row, line);
    });
  }

  void dequantize(uint32_t layer, int64_t expert, int64_t row, Line& line) const {
    const auto scales = row_of(call_.input(kGateUpScales + layer), expert, row / attr_.group_rows);
    const TensorDesc* all_zeros = call_.optional_input(kGateUpZeros + layer);
    const std::vector<double> zeros =
        all_zeros != nullptr
            ? row_of(*all_zeros, expert, row / attr_.group_rows)
            : std::vector<double>(scales.size(), call_.input(kDown).dtype == AICF_U4 ? 8 : 0);
    const size_t count = line.values.size();
    line.changes.assign(3, std::vector<double>(count));
    for (size_t group = 0, j = 0; group < scales.size(); ++group) {
      const double coarse = narrowed(scales[group]);
      for (const size_t end = j + std::min<size_t>(attr_.group, count - j); j < end; ++j) {
        const double code = line.values[j] - zeros[group];
        const double exact = line.values[j] = code * scales[group];
        const double rounded = narrowed(exact);
        line.changes[0][j] = rounded - exact;
        line.changes[1][j] = (coarse == scales[group] ? rounded : narrowed(code * coarse)) - exact;
        line.changes[2][j] = code * coarse - exact;
      }
    }
  }

  /// A sum on tensor cores. An infinity is left open, as it may meet a zero in another place.
  [[nodiscard]] sdk::Expected bounded(const sdk::Sum& sum) const {
    if (sum.special()) return {sum.value(), sdk::kUndetermined};
    const double roundings = sum.roundings(sum.count()) + sum.count() / 8 + 4;
    const double subnormal = is_f16_ ? 0x1p-14 : 0;  // tensor cores align it as a normal factor
    return sum.within(wide_.roundoff * roundings * (sum.partial_size() + subnormal), wide_);
  }

  void find_uses() {
    const std::vector<double> x = row_of(call_.input(kX), 0, token_);
    const std::vector<double> indices = row_of(call_.input(kIndices), 0, token_);
    const std::vector<double> weights = row_of(call_.input(kWeights), 0, token_);
    uses_.clear();
    const auto experts = static_cast<double>(call_.input(kDown).shape[0]);
    for (size_t i = 0; i < indices.size(); ++i) {
      if (indices[i] < 0 || indices[i] >= experts) continue;
      uses_[static_cast<int64_t>(indices[i])].weights.push_back(weights[i]);
    }
    for (auto& [expert, use] : uses_) find_hidden(x, expert, use);
  }

  void find_hidden(std::span<const double> x, int64_t expert, Use& use) {
    struct Product {
      sdk::Expected exact;
      std::array<double, 3> others{};
    };
    const auto product = [&](int64_t row) {
      const Line& weights = weights_of(0, expert, row);
      sdk::Sum sum;
      sum.add_products(x, weights.values);
      Product result{bounded(sum)};
      for (size_t way = 0; way < weights.changes.size(); ++way) {
        result.others.at(way) = sum.value() + dot(x, weights.changes[way]);
      }
      return result;
    };
    const int64_t count = call_.input(kDown).shape[2];
    use.hidden.changes.resize(call_.optional_input(kGateUpScales) != nullptr ? 3 : 0);
    for (int64_t i = 0; i < count; ++i) {
      const Product gate = product(i);
      const Product up = product(count + i);
      const auto hidden = wide_.multiply(wide_.activate(attr_.activation(), gate.exact), up.exact);
      use.hidden.values.push_back(hidden.value);
      double error = hidden.error_bound;
      double largest = std::abs(hidden.value);
      for (size_t way = 0; way < use.hidden.changes.size(); ++way) {
        const sdk::Expected other = wide_.multiply(
            wide_.activate(attr_.activation(), {gate.others.at(way), gate.exact.error_bound}),
            {up.others.at(way), up.exact.error_bound});
        use.hidden.changes[way].push_back(other.value - hidden.value);
        use.is_open |= !std::isfinite(other.value);
        error = std::max(error, other.error_bound);
        largest = std::max(largest, std::abs(other.value));
      }
      use.errors.push_back(error + narrow_.smallest);
      use.is_open |= !(largest + error <= narrow_.largest);
    }
  }

  sdk::Expected output_of(int64_t expert, const Use& use, int64_t column) {
    const Line& down = weights_of(1, expert, column);
    sdk::Sum sum;
    sum.add_products(use.hidden.values, down.values);
    double error = bounded(sum).error_bound;
    for (size_t i = 0; i < down.values.size(); ++i)
      error += use.errors[i] * std::abs(down.values[i]);
    // Each GEMM may round its weights in its own way.
    const auto largest_effect = [](Rows changes, Rows factors) {
      double largest = 0;
      for (const std::vector<double>& change : changes) {
        for (const std::vector<double>& factor : factors) {
          const double effect = std::abs(dot(change, factor));
          largest = std::isnan(effect) ? sdk::kUndetermined : std::max(largest, effect);
        }
      }
      return largest;
    };
    error += (1 + 2 * narrow_.roundoff) * (largest_effect(use.hidden.changes, {&down.values, 1}) +
                                           largest_effect(down.changes, {&use.hidden.values, 1}) +
                                           largest_effect(use.hidden.changes, down.changes));
    // The hidden values' roundings are a random walk, unless the terms are alike.
    error += narrow_.roundoff * (sum.partial_size() + 2 * sum.norm());
    return narrow_.rounded(sum.value(), use.is_open ? sdk::kUndetermined : error);
  }

  const sdk::Call& call_;
  Attr attr_;
  bool is_f16_;
  sdk::Arithmetic wide_;
  sdk::Arithmetic narrow_;
  sdk::LineCache<Line> lines_[2];
  int64_t token_ = -1;
  std::map<int64_t, Use> uses_;
};

}  // namespace

void answer_query(const sdk::Call& call, const sdk::Reference& query) {
  LayerReference layer(call, query.precision());
  const int64_t columns = call.output().shape[1];
  std::vector<int64_t> tokens;
  query.answer([&](int64_t index) -> sdk::Expected {
    if (tokens.empty() || tokens.back() != index / columns) tokens.push_back(index / columns);
    return {0, sdk::kUndetermined};
  });
  // One element costs most of its token's work, so a large layer is judged on some tokens alone.
  constexpr double kMostProducts = 0x1p23;
  constexpr int64_t kEachRow = 200;  // what starting and bounding a sum costs, in products
  const int64_t* shape = call.input(kDown).shape;
  const int64_t slots = call.input(kIndices).shape[1];
  const double each = 2.0 * static_cast<double>(std::min(slots, shape[0]) * shape[2]) *
                          static_cast<double>(columns + kEachRow) +
                      static_cast<double>(slots * kEachRow);
  const auto asked = static_cast<double>(tokens.size());
  const auto count =
      static_cast<size_t>(std::min(asked, std::max(2.0, kMostProducts / (each + 1))));
  for (size_t i = 1; i < count; ++i) tokens[i] = tokens[i * (tokens.size() - 1) / (count - 1)];
  tokens.resize(count);
  query.answer([&](int64_t index) -> sdk::Expected {
    if (!std::ranges::binary_search(tokens, index / columns)) return {0, sdk::kUndetermined};
    return layer.at(index / columns, index % columns);
  });
}

}  // namespace aicf::quantized::experts
