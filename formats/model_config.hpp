// What the config.json of a Transformers model says about its layers.
#pragma once

#include <aicf/abi.h>

#include <optional>
#include <string>
#include <string_view>

namespace aicf::formats {

struct ModelConfig {
  /// Of every linear layer but the head and the routers.
  struct Quantization {
    AicfDtype weight;
    AicfDtype scales;
    int64_t group;  // 0 for a whole row
    int64_t group_rows = 1;
    bool has_zeros = false;
    bool reorders = false;  // each layer's input, so that no two layers can share it
  };

  struct Attention {
    int64_t heads = 0;
    int64_t kv_heads = 0;
    int64_t head_size = 0;
    int64_t value_size = 0;
    int64_t rotary_size = 0;
    int64_t window = 0;
    int64_t sliding_layers = 0;
    double scale = 0;
    bool has_qkv_bias = false;
    bool has_out_bias = false;
    bool has_head_norms = false;
    bool has_sinks = false;
    int64_t q_rank = 0;   // of the latent projections of DeepSeek, or else 0
    int64_t kv_rank = 0;  // likewise
  };

  struct Experts {
    int64_t layers = 0;
    int64_t count = 0;
    int64_t top = 0;
    int64_t size = 0;
    int64_t shared_size = 0;
  };

  /// How a family arranges its layers. Without any, it is Llama's way.
  enum Trait : uint32_t {
    kPlainMlp = 1 << 0,      // without a gate, and with layer norms and biases throughout
    kJoinedQkv = 1 << 1,     // in one matrix; and so are the gate and up rows
    kDenseQueries = 1 << 2,  // its rotary embedding leaves them contiguous
    kConv1d = 1 << 3,        // weights are [k, n]
    kEncoder = 1 << 4,       // no cache, no causal mask and no head
    kNormsAfter = 1 << 5,    // of each block too
    kGainFromOne = 1 << 6,   // a norm multiplies by 1 + weight, in f32
    kExperts = 1 << 7,
    kSharedGate = 1 << 8,     // the shared expert has a gate of one row
    kSharesInF32 = 1 << 9,    // the router gives the weights of its experts so
    kExpertBiases = 1 << 10,  // and their weights are [k, n]
    kFastLoop = 1 << 11,      // generate() runs its steps as fused ops
  };

  uint32_t traits = 0;
  AicfDtype dtype = AICF_F32;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t vocabulary = 0;
  int64_t most_tokens = 0;
  double eps = 0;
  std::string activation{};  // as gemm names it
  bool has_mlp_bias = false;
  Attention attention{};
  Experts experts{};
  std::optional<Quantization> quantization{};

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// Of the language model, where it is nested. Throws INVALID_ARGUMENT with the key at fault.
ModelConfig parse_model_config(std::string_view text);

}  // namespace aicf::formats
