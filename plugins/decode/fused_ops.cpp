// aicf.norm_qkv, aicf.project and aicf.norm_gated. Their decompositions are their references, and
// serve where no variant does.
#include <aicf/sdk/quantized_op.hpp>

#include "heads.hpp"

namespace aicf::decode {
namespace {

/// The shape of the scales and zeros of a weight [n, k].
#define AICF_GROUPS(n, k) "[ceil_div(" n ", group_rows), ceil_div(" k ", group)]"
#define AICF_LAYER_ATTRIBUTES \
  "eps: float = 1e-5, gain_offset: float = 0, group: int = 128, group_rows: int = 1"
#define AICF_WEIGHT_RULES                                                    \
  "T: f32|f16|bf16; W: f32|f16|bf16|u4|f8e4m3; group > 0; group_rows > 0;\n" \
  "quantized = W == u4 || W == f8e4m3;\n"                                    \
  "quantized || W == T else \"float weights must have the dtype of x\";\n"

// clang-format off
constexpr const char* kQkvSignature =
    "x: T[b, h], gain: T[h], q_weight: W[n, h], k_weight: W[hk * d, h], v_weight: W[hk * d, h],\n"
    "cos: T[p, r], sin: T[p, r], positions: i32[b] index, lengths: i32[b] index,\n"
    "k_cache: T[b, hk, s, d] inout, v_cache: T[b, hk, s, d] inout,\n"
    "q_bias?: T[n], k_bias?: T[hk * d], v_bias?: T[hk * d], q_gain?: T[d], k_gain?: T[d],\n"
    "q_scales?: S" AICF_GROUPS("n", "h") ",\n"
    "k_scales?: S" AICF_GROUPS("hk * d", "h") ",\n"
    "v_scales?: S" AICF_GROUPS("hk * d", "h") ",\n"
    "q_zeros?: u8" AICF_GROUPS("n", "h") " filled,\n"
    "k_zeros?: u8" AICF_GROUPS("hk * d", "h") " filled,\n"
    "v_zeros?: u8" AICF_GROUPS("hk * d", "h") " filled,\n"
    AICF_LAYER_ATTRIBUTES "\n"
    "-> q: T[b, n / d, 1, d];\n"
    AICF_WEIGHT_RULES
    R"(q_scales == quantized && k_scales == quantized && v_scales == quantized
  else "all scales must be given just when the weights are u4 or f8e4m3";
W == u4 || !(q_zeros || k_zeros || v_zeros) else "zeros are for weights in u4";
d > 0; p > 0;
n % d == 0 else "q_weight must hold whole heads";
r % 2 == 0 else "the tables must have an even length";
r <= d else "the tables must be no longer than a head";
sizes(b, h, n, hk, d); varying(b); flops = 2 * b * h * (n + 2 * hk * d))";

constexpr const char* kProjectSignature =
    "x: T[b, k], weight: W[n, k], gain?: T[k], residual?: T[b, n] alias, bias?: T[n],\n"
    "scales?: S" AICF_GROUPS("n", "k") ",\n"
    "zeros?: u8" AICF_GROUPS("n", "k") " filled,\n"
    AICF_LAYER_ATTRIBUTES "\n"
    "-> out: T[b, n];\n"
    AICF_WEIGHT_RULES
    R"(scales == quantized else "scales must be given just when the weight is u4 or f8e4m3";
W == u4 || !zeros else "zeros are for weights in u4";
sizes(b, n, k); varying(b); flops = 2 * b * n * k)";

constexpr const char* kGatedSignature =
    "x: T[b, h], gain: T[h], gate: W[i, h], up: W[i, h],\n"
    "gate_scales?: S" AICF_GROUPS("i", "h") ",\n"
    "up_scales?: S" AICF_GROUPS("i", "h") ",\n"
    "gate_zeros?: u8" AICF_GROUPS("i", "h") " filled,\n"
    "up_zeros?: u8" AICF_GROUPS("i", "h") " filled,\n"
    AICF_LAYER_ATTRIBUTES ",\n"
    "activation: none|relu|gelu|gelu_tanh|silu = silu\n"
    "-> out: T[b, i];\n"
    AICF_WEIGHT_RULES
    R"(gate_scales == quantized && up_scales == quantized
  else "both scales must be given just when the weights are u4 or f8e4m3";
W == u4 || !(gate_zeros || up_zeros) else "zeros are for weights in u4";
sizes(b, h, i); varying(b); flops = 4 * b * h * i)";

#define AICF_NORMED "aicf.norm(x, gain, eps=eps, gain_offset=gain_offset)"
/// A linear layer on the value n. Its scales and zeros have a prefix, and `rest` ends its call.
#define AICF_LINEAR(weight, prefix, rest)                                        \
  prefix "scales\n  ? gemm_quantized(n, " weight ", " prefix "scales, " prefix "zeros, " \
  "group=group, group_rows=group_rows" rest ")\n  : gemm(n, " weight ".T" rest ");\n"

constexpr const char* kQkvSteps =
    "n = " AICF_NORMED ";\n"
    "queries = " AICF_LINEAR("q_weight", "q_", ", bias=q_bias")
    "keys = " AICF_LINEAR("k_weight", "k_", ", bias=k_bias")
    "values = " AICF_LINEAR("v_weight", "v_", ", bias=v_bias")
    "q = aicf.store_qkv(queries, keys, values, cos, sin, positions, lengths, k_cache, v_cache,\n"
    "  q_gain, k_gain, eps=eps, gain_offset=gain_offset)";

constexpr const char* kProjectSteps =
    "n = gain ? " AICF_NORMED " : x;\n"
    "out = " AICF_LINEAR("weight", "", ", c=residual, bias=bias");

constexpr const char* kGatedSteps =
    "n = " AICF_NORMED ";\n"
    "gates = " AICF_LINEAR("gate", "gate_", ", activation=activation")
    "ups = " AICF_LINEAR("up", "up_", "")
    "out = mul(gates, ups)";
// clang-format on

struct LinearOp {
  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    sdk::fill_zeros(call.input(input), seed);
  }
};

struct NormQkvOp {
  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    if (input >= NormQkv::kQZeros) return sdk::fill_zeros(call.input(input), seed);
    fill_positions_or_lengths<NormQkv>(call, input, seed);
  }

  void cost(const Call& call, sdk::Inference& result) const {
    count_touched_bytes<NormQkv>(call, result);
  }
};

std::vector<const char*> qkv_samples() {
  return {
      "bf16:1x256 bf16:256 bf16:256x256 bf16:128x256 bf16:128x256 bf16:9x128 bf16:9x128 i32:1 "
      "i32:1 "
      "bf16:1x1x3x128 bf16:1x1x3x128",
      "f16:3x128 f16:128 f16:256x128 f16:128x128 f16:128x128 f16:5x64 f16:5x64 i32:3 i32:3 "
      "f16:3x2x2x64 f16:3x2x2x64 q_bias=f16:256 k_bias=f16:128 v_bias=f16:128",
      "bf16:33x128 bf16:128 bf16:128x128 bf16:64x128 bf16:64x128 bf16:40x32 bf16:40x32 i32:33 "
      "i32:33 "
      "bf16:33x1x2x64 bf16:33x1x2x64 q_gain=bf16:64 k_gain=bf16:64 eps=1e-6 gain_offset=1",
      "f16:8x256 f16:256 u4:128x256%1 u4:64x256%1 u4:64x256%1 f16:5x64 f16:5x64 i32:8 i32:8 "
      "f16:8x1x2x64 f16:8x1x2x64 q_scales=f16:4x128.T k_scales=f16:4x64.T v_scales=f16:4x64.T "
      "q_zeros=u8:4x128.T k_zeros=u8:4x64.T v_zeros=u8:4x64.T group=64",
      "bf16:1x256 bf16:256 u4:128x256%1 u4:128x256%1 u4:128x256%1 bf16:5x128 bf16:5x128 i32:1 "
      "i32:1 "
      "bf16:1x1x2x128 bf16:1x1x2x128 q_scales=bf16:128x2 k_scales=bf16:128x2 v_scales=bf16:128x2",
      "bf16:3x256 bf16:256 f8e4m3:256x256 f8e4m3:128x256 f8e4m3:128x256 bf16:5x128 bf16:5x128 "
      "i32:3 "
      "i32:3 bf16:3x1x2x128 bf16:3x1x2x128 q_scales=f32:2x2 k_scales=f32:1x2 v_scales=f32:1x2 "
      "group_rows=128",
      "f32:2x46 f32:46 f32:30x46 f32:10x46 f32:10x46 f32:7x4 f32:7x4 i32:2 i32:2 f32:2x1x3x10 "
      "f32:2x1x3x10"};
}

std::vector<const char*> project_samples() {
  return {"bf16:1x512 bf16:128x512 residual=bf16:1x128",
          "f16:3x256 f16:200x256 gain=f16:256 eps=1e-6 gain_offset=1",
          "bf16:33x128 bf16:64x128 residual=bf16:33x64 bias=bf16:64",
          "f16:8x256 u4:64x256%1 residual=f16:8x64 scales=f16:4x64.T zeros=u8:4x64.T group=64",
          "bf16:1x512 u4:128x512%1 gain=bf16:512 scales=bf16:128x4",
          "bf16:3x256 f8e4m3:256x256 residual=bf16:3x256 scales=f32:2x2 group_rows=128",
          "f32:2x46 f32:7x46 gain=f32:46 bias=f32:7"};
}

std::vector<const char*> gated_samples() {
  return {
      "bf16:1x256 bf16:256 bf16:128x256 bf16:128x256",
      "f16:3x128 f16:128 f16:192x128 f16:192x128 eps=1e-6 gain_offset=1 activation=gelu_tanh",
      "bf16:33x128 bf16:128 bf16:64x128 bf16:64x128 activation=gelu",
      "f16:8x256 f16:256 u4:64x256%1 u4:64x256%1 gate_scales=f16:4x64.T up_scales=f16:4x64.T "
      "gate_zeros=u8:4x64.T up_zeros=u8:4x64.T group=64 activation=relu",
      "bf16:1x256 bf16:256 u4:128x256%1 u4:128x256%1 gate_scales=bf16:128x2 up_scales=bf16:128x2",
      "bf16:3x256 bf16:256 f8e4m3:128x256 f8e4m3:128x256 gate_scales=f32:1x2 up_scales=f32:1x2 "
      "group_rows=128",
      "f32:2x46 f32:46 f32:7x46 f32:7x46"};
}

}  // namespace

void add_fused_ops(sdk::Plugin& plugin) {
  using sdk::tiled_format;
  plugin.add_op(sdk::make_op(
      NormQkvOp{},
      {.name = NormQkv::kOp,
       .description = "a norm, the projections to q, k and v, their rotation and the cache write",
       .signature = kQkvSignature,
       .decomposition = kQkvSteps,
       .formats = {tiled_format(NormQkv::kQWeight), tiled_format(NormQkv::kKWeight),
                   tiled_format(NormQkv::kVWeight)},
       .samples = qkv_samples()}));
  plugin.add_op(
      sdk::make_op(LinearOp{}, {.name = Project::kOp,
                                .description = "residual + (gain ? norm(x) : x) @ weight.T + bias",
                                .signature = kProjectSignature,
                                .decomposition = kProjectSteps,
                                .formats = {tiled_format(Project::kWeight)},
                                .samples = project_samples()}));
  plugin.add_op(sdk::make_op(
      LinearOp{}, {.name = NormGated::kOp,
                   .description = "activation(norm(x) @ gate.T) * (norm(x) @ up.T)",
                   .signature = kGatedSignature,
                   .decomposition = kGatedSteps,
                   .formats = {tiled_format(NormGated::kGate), tiled_format(NormGated::kUp)},
                   .samples = gated_samples()}));
}

}  // namespace aicf::decode
