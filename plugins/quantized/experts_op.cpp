// aicf.experts's contract, test data and cost.
#include <aicf/sdk/quantized_op.hpp>
#include <numeric>
#include <set>

#include "experts_reference.hpp"
#include "plugin.hpp"

namespace aicf::quantized::experts {
namespace {

constexpr const char* kSignature = R"(
  x: A[t, h], indices: I[t, top] index, weights: R[t, top],
  gate_up: W[e, 2 * i, h], down: W[e, h, i],
  gate_up_scales?: S[e, ceil_div(2 * i, group_rows), ceil_div(h, group)],
  down_scales?: S[e, ceil_div(h, group_rows), ceil_div(i, group)],
  gate_up_zeros?: u8[e, ceil_div(2 * i, group_rows), ceil_div(h, group)] filled,
  down_zeros?: u8[e, ceil_div(h, group_rows), ceil_div(i, group)] filled,
  group: int = 128, group_rows: int = 1, activation: silu|gelu|gelu_tanh|relu = silu
  -> out: A[t, h];
  A: f16|bf16; I: i32|i64; W: f16|bf16|u4|f8e4m3;
  quantized = W == u4 || W == f8e4m3;
  group > 0; group_rows > 0;
  quantized || W == A else "float weights must have the dtype of x";
  gate_up_scales == quantized && down_scales == quantized
    else "both scales must be given just when the weights are u4 or f8e4m3";
  W == u4 || !(gate_up_zeros || down_zeros) else "zeros are for weights in u4";
  sizes(t, top, e, h, i); varying(t); flops = 6 * t * top * h * i)";

struct Experts {
  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    answer_query(call, query);
  }

  /// For timing, each token draws distinct experts at random. Otherwise a few experts may take all
  /// tokens, a token may name one twice, and some indices are out of range.
  void fill(const sdk::Call& call, uint32_t input, uint64_t seed) const {
    if (input != kIndices) return sdk::fill_zeros(call.input(input), seed);
    const TensorDesc& indices = call.input(kIndices);
    const int64_t experts = call.input(kDown).shape[0];
    const bool typical = sdk::wants_typical_data(call);
    sdk::Random random(seed);
    const int64_t used =
        typical || experts == 0 || !random.one_in(3) ? experts : 1 + random.below(experts);
    std::set<int64_t> taken;
    for (int64_t i = 0, count = sdk::element_count(indices); i < count; ++i) {
      if (i % indices.shape[1] == 0 || std::ssize(taken) == used) taken.clear();
      int64_t expert = random.one_in(2) ? -1 : experts;
      if (used != 0 && (typical || !random.one_in(16))) {
        do expert = random.below(used);
        while (typical && !taken.insert(expert).second);
      }
      sdk::store(indices, i, static_cast<double>(expert));
    }
  }

  void cost(const sdk::Call& call, sdk::Inference& result) const {
    const int64_t* shape = call.input(kDown).shape;
    const int64_t pairs =
        std::max<int64_t>(call.input(kIndices).shape[0], 0) * call.input(kIndices).shape[1];
    auto busy = static_cast<double>(std::min(shape[0], pairs));
    if (const TensorDesc* indices = sdk::input_with_data(call, kIndices)) {
      std::set<double> named;
      for (int64_t i = 0; i < pairs; ++i) named.insert(sdk::load(*indices, i));
      busy = static_cast<double>(std::ranges::count_if(named, [&](double index) {
        return index >= 0 && index < static_cast<double>(shape[0]);
      }));
    }
    const auto bytes = [&](uint32_t input) {
      const TensorDesc* tensor = call.optional_input(input);
      if (tensor == nullptr) return 0.0;
      return static_cast<double>(sdk::element_count(*tensor)) * sdk::dtype_bits(tensor->dtype) / 8;
    };
    double total = 2 * bytes(kX);
    for (uint32_t input = kGateUp; input <= kDownZeros && busy > 0; ++input) {
      total += bytes(input) * busy / static_cast<double>(shape[0]);
    }
    result.set_bytes(total, {});
  }
};

}  // namespace
}  // namespace aicf::quantized::experts

void aicf::quantized::add_experts_op(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      experts::Experts{},
      {.name = experts::kOp,
       .description = "a whole layer of gated experts, once the router has chosen",
       .signature = experts::kSignature,
       .formats = {sdk::tiled_format(experts::kGateUp), sdk::tiled_format(experts::kDown)},
       .samples = {
           "bf16:37x72 i64:37x2 f32:37x2 bf16:3x80x72 bf16:3x72x40",
           "f16:3x32 i32:3x4 f16:3x4 f16:40x16x32 f16:40x32x8 activation=gelu_tanh",
           "bf16:4x160 i64:4x2 bf16:4x2 u4:4x32x160%1 u4:4x160x16%1 gate_up_scales=bf16:4x2x32.T "
           "down_scales=bf16:4x1x160.T",
           "f16:20x40 i32:20x3 f32:20x3 u4:2x96x40%1 u4:2x40x48%1 gate_up_scales=f16:2x96x2 "
           "down_scales=f16:2x40x2 gate_up_zeros=u8:2x96x2 down_zeros=u8:2x40x2 group=32",
           "bf16:9x144 i64:9x2 f32:9x2 f8e4m3:3x32x144 f8e4m3:3x144x16 "
           "gate_up_scales=f32:3x1x2 down_scales=f32:3x2x1 group_rows=128",
       }}));
}
