// aicf.experts in plain loops on the CPU, done right in two ways and wrong in several.
#include <aicf/sdk.hpp>
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/quantized.hpp>
#include <aicf/sdk/readers.hpp>

#include "plugins/quantized/experts.hpp"

namespace {

using namespace aicf;
using namespace aicf::quantized::experts;

enum class Way { kExact, kRounding, kSwappedHalves, kDroppedTerm, kNarrowSums, kWrappedIndex };

class Plain : public sdk::Variant {
 public:
  explicit Plain(Way way) : way_(way) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const int64_t* shape = call.input(kDown).shape;
    const auto pairs = static_cast<double>(sdk::element_count(call.input(kIndices)));
    if (pairs * static_cast<double>(shape[1] + 1) * static_cast<double>(shape[2] + 1) > 2e5) {
      return sdk::unsupported("is too slow for this");
    }
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    const auto [tokens, top] = std::pair(call.output().shape[0], call.input(kIndices).shape[1]);
    const int64_t* shape = call.input(kDown).shape;
    for (int64_t token = 0; token < tokens; ++token) {
      std::vector<float> out(shape[1]);
      for (int64_t pair = token * top; pair < (token + 1) * top; ++pair) {
        auto expert = static_cast<int64_t>(sdk::load(call.input(kIndices), pair));
        if (way_ == Way::kWrappedIndex && expert == -1) expert += shape[0];
        if (expert < 0 || expert >= shape[0]) continue;
        const std::vector<double> hidden = hidden_of(call, token, expert);
        const auto weight = static_cast<float>(sdk::load(call.input(kWeights), pair));
        for (int64_t j = 0; j < shape[1]; ++j) {
          out[j] += weight * kept(call, dot(call, 1, expert, j, hidden));
        }
      }
      for (int64_t j = 0; j < shape[1]; ++j)
        sdk::store(call.output(), token * shape[1] + j, out[j]);
    }
  }

 private:
  [[nodiscard]] float kept(const sdk::Call& call, float value) const {
    if (way_ == Way::kExact) return value;
    return call.output().dtype == AICF_F16 ? static_cast<float>(sdk::Float16(value))
                                           : static_cast<float>(sdk::BFloat16(value));
  }

  [[nodiscard]] std::vector<double> hidden_of(const sdk::Call& call, int64_t token,
                                              int64_t expert) const {
    const std::vector<double> x = sdk::Rows(call.input(kX), 1).read(token);
    std::vector<double> hidden(call.input(kDown).shape[2]);
    for (int64_t i = 0; i < std::ssize(hidden) - (way_ == Way::kDroppedTerm ? 1 : 0); ++i) {
      float gate = dot(call, 0, expert, i, x);
      float up = dot(call, 0, expert, std::ssize(hidden) + i, x);
      if (way_ == Way::kSwappedHalves) std::swap(gate, up);
      hidden[i] = kept(call, sdk::activate(call.attr<Attr>().activation(), gate) * up);
    }
    return hidden;
  }

  static std::vector<double> row_of(const TensorDesc& tensor, int64_t expert, int64_t row) {
    if (tensor.format == AICF_FORMAT_STRIDED) {
      return sdk::Rows(tensor, 2).read(expert * tensor.shape[1] + row);
    }
    const sdk::U4Tiles tiles(tensor.shape[1], tensor.shape[2]);
    std::vector<double> codes(tensor.shape[2]);
    for (int64_t j = 0; j < tensor.shape[2]; ++j) {
      codes[j] = base::load_nibble(tensor.data, tiles.offset(expert, row, j));
    }
    return codes;
  }

  [[nodiscard]] float dot(const sdk::Call& call, uint32_t layer, int64_t expert, int64_t row,
                          const std::vector<double>& x) const {
    const Attr attr = call.attr<Attr>();
    const TensorDesc& weight = call.input(kGateUp + layer);
    const auto of_groups = [&](uint32_t input, double absent) {
      const TensorDesc* tensor = call.optional_input(input + layer);
      return tensor != nullptr ? row_of(*tensor, expert, row / attr.group_rows)
                               : std::vector<double>(x.size() / attr.group + 1, absent);
    };
    const std::vector<double> codes = row_of(weight, expert, row);
    const std::vector<double> scales = of_groups(kGateUpScales, 1);
    const std::vector<double> zeros = of_groups(kGateUpZeros, weight.dtype == AICF_U4 ? 8 : 0);
    float sum = 0;
    for (size_t j = 0; j < x.size(); ++j) {
      const float scale = kept(call, static_cast<float>(scales[j / attr.group]));
      const auto code = static_cast<float>(codes[j] - zeros[j / attr.group]);
      sum += static_cast<float>(x[j]) * kept(call, code * scale);
      if (way_ == Way::kNarrowSums) sum = kept(call, sum);
    }
    return sum;
  }

  Way way_;
};

void define(sdk::Plugin& plugin) {
  for (const auto& [name, way] : {std::pair{"right_exact", Way::kExact},
                                  {"right_rounding", Way::kRounding},
                                  {"swapped_halves", Way::kSwappedHalves},
                                  {"dropped_term", Way::kDroppedTerm},
                                  {"narrow_sums", Way::kNarrowSums},
                                  {"wrapped_index", Way::kWrappedIndex}}) {
    plugin.add<Plain>({.name = name, .op = kOp, .understands = kFeatures}, way);
  }
}

}  // namespace

AICF_DEFINE_PLUGIN("plain_experts", "Right and wrong expert layers", define)
