// The ops of a decode step, which the `decode` plugin defines: their names, inputs and attributes,
// and their calls in the terms that a kernel wants, for the host and for CUDA. Each row is a token.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/indices.hpp>
#include <aicf/sdk/matrix.hpp>
#include <aicf/sdk/quantized.hpp>

namespace aicf::sdk::decode {

/// Of the first five ops. Each has those that it needs, from the start.
struct LayerAttr {
  uint32_t struct_size = sizeof(LayerAttr);
  double eps = 1e-5;
  double gain_offset = 0;
  int64_t group = 128;
  int64_t group_rows = 1;
  AicfActivation activation = AICF_ACTIVATION_SILU;
};

template <class T>
AICF_HOST_DEVICE T* row_of(const Matrix& matrix, int64_t row, int64_t batch = 0) {
  return static_cast<T*>(matrix.data) + batch * matrix.batch_stride + row * matrix.row_stride;
}

/// x * rsqrt(mean(x^2) + eps) * (offset + gain), in f32. Without a gain there is no norm at all.
struct Gain {
  Matrix values{};
  float eps = 0;
  float offset = 0;

  static Gain of(const Call& call, uint32_t input) {
    const auto attr = call.attr<LayerAttr>();
    return {matrix_of(call, input), static_cast<float>(attr.eps),
            static_cast<float>(attr.gain_offset)};
  }
  [[nodiscard]] AICF_HOST_DEVICE bool present() const { return values.dtype != AICF_DTYPE_NONE; }
};

/// A linear layer. `values` is n × k, in the dtype of x or as in `gemm_quantized`.
struct Weight {
  Matrix values, scales, zeros, bias;
  int64_t group, group_rows;  // cut short where they exceed the weight
  bool is_tiled;              // in U4Tiles

  static constexpr uint32_t kNoInput = 64;

  static Weight of(const Call& call, uint32_t values, uint32_t scales, uint32_t zeros,
                   uint32_t bias = kNoInput) {
    const auto attr = call.attr<LayerAttr>();
    const TensorDesc& tensor = call.input(values);
    return {matrix_of(call, values),
            matrix_of(call, scales),
            matrix_of(call, zeros),
            matrix_of(call, bias),
            std::min(attr.group, tensor.shape[1] + 1),
            std::min(attr.group_rows, tensor.shape[0] + 1),
            tensor.format == U4Tiles::kFormat};
  }
};

/// Keys or values, as [rows, heads, slots, length]. Strides are in elements.
struct Cache {
  void* data;
  int64_t row_stride, head_stride, slot_stride, stride;

  static Cache of(const TensorDesc& tensor) {
    return {tensor.data, broadcast_stride(tensor, 4), broadcast_stride(tensor, 3),
            broadcast_stride(tensor, 2), broadcast_stride(tensor, 1)};
  }
  [[nodiscard]] AICF_HOST_DEVICE int64_t offset(int64_t row, int64_t head, int64_t slot) const {
    return row * row_stride + head * head_stride + slot * slot_stride;
  }
  template <class T>
  [[nodiscard]] AICF_HOST_DEVICE T* at(int64_t row, int64_t head, int64_t slot) const {
    return static_cast<T*>(data) + offset(row, head, slot);
  }
};

/// out = residual + norm(x)
struct Norm {
  static constexpr const char* kOp = "aicf.norm";
  static constexpr const char* kFeatures = "residual eps gain_offset";
  enum Input : uint8_t { kX, kGain, kResidual };

  Matrix x;
  Gain gain;
  Matrix out;
  Matrix residual{};

  static Norm of(const Call& call) {
    return {matrix_of(call, kX), Gain::of(call, kGain), Matrix::of(call.output()),
            matrix_of(call, kResidual)};
  }
};

/// What becomes of the heads of q, k and v. Those of q and k are normed, and their first
/// `cos.columns` elements are turned as in aicf.rope. Then q goes out, and k and v to the caches.
struct Heads {
  int64_t rows, q_heads, kv_heads, slots, length;
  Matrix cos, sin;
  Indices positions, lengths;
  Cache q_out, k_cache, v_cache;  // q_out has one slot
  Gain q_gain, k_gain;

  /// For a call of `Op`, which is StoreQkv or NormQkv.
  template <class Op>
  static Heads of(const Call& call) {
    const int64_t* shape = call.input(Op::kKCache).shape;
    return {shape[0],
            call.output().shape[1],
            shape[1],
            shape[2],
            shape[3],
            matrix_of(call, Op::kCos),
            matrix_of(call, Op::kSin),
            Indices(&call.input(Op::kPositions)),
            Indices(&call.input(Op::kLengths)),
            Cache::of(call.output()),
            Cache::of(call.input(Op::kKCache)),
            Cache::of(call.input(Op::kVCache)),
            Gain::of(call, Op::kQGain),
            Gain::of(call, Op::kKGain)};
  }

  /// The row of `cos` and `sin` for a position, which is clamped.
  [[nodiscard]] AICF_HOST_DEVICE int64_t table_row(int64_t position) const {
    return Range{0, cos.rows - 1}.clamp(position);
  }
  /// Where a row's k and v go. It is negative if they go nowhere.
  [[nodiscard]] AICF_HOST_DEVICE int64_t slot_of(int64_t row) const {
    const int64_t end = lengths.at(row);
    return end <= slots ? end - 1 : -1;
  }
};

struct StoreQkv {
  static constexpr const char* kOp = "aicf.store_qkv";
  static constexpr const char* kFeatures = "q_gain k_gain eps gain_offset";
  // clang-format off
  enum Input : uint8_t {
    kQ, kK, kV, kCos, kSin, kPositions, kLengths, kKCache, kVCache, kQGain, kKGain
  };
  // clang-format on

  Matrix q, k, v;  // rows × (heads * length)
  Heads heads;

  static StoreQkv of(const Call& call) {
    return {matrix_of(call, kQ), matrix_of(call, kK), matrix_of(call, kV),
            Heads::of<StoreQkv>(call)};
  }
};

/// A norm, three linear layers, and then StoreQkv.
struct NormQkv {
  static constexpr const char* kOp = "aicf.norm_qkv";
  static constexpr const char* kFeatures =
      "q_bias k_bias v_bias q_gain k_gain q_scales k_scales v_scales q_zeros k_zeros v_zeros eps "
      "gain_offset group group_rows format=1";
  // clang-format off
  enum Input : uint8_t {
    kX, kGain, kQWeight, kKWeight, kVWeight, kCos, kSin, kPositions, kLengths, kKCache, kVCache,
    kQBias, kKBias, kVBias, kQGain, kKGain, kQScales, kKScales, kVScales, kQZeros, kKZeros, kVZeros
  };
  // clang-format on

  Matrix x;
  Gain gain;
  Weight q, k, v;
  Heads heads;

  static NormQkv of(const Call& call) {
    return {matrix_of(call, kX),
            Gain::of(call, kGain),
            Weight::of(call, kQWeight, kQScales, kQZeros, kQBias),
            Weight::of(call, kKWeight, kKScales, kKZeros, kKBias),
            Weight::of(call, kVWeight, kVScales, kVZeros, kVBias),
            Heads::of<NormQkv>(call)};
  }
};

/// out = residual + (gain ? norm(x) : x) @ weight.T + bias
struct Project {
  static constexpr const char* kOp = "aicf.project";
  static constexpr const char* kFeatures =
      "gain residual bias scales zeros eps gain_offset group group_rows format=1";
  enum Input : uint8_t { kX, kWeight, kGain, kResidual, kBias, kScales, kZeros };

  Matrix x;
  Gain gain;
  Weight weight;
  Matrix residual, out;

  static Project of(const Call& call) {
    return {matrix_of(call, kX), Gain::of(call, kGain),
            Weight::of(call, kWeight, kScales, kZeros, kBias), matrix_of(call, kResidual),
            Matrix::of(call.output())};
  }
};

/// out = activation(norm(x) @ gate.T) * (norm(x) @ up.T)
struct NormGated {
  static constexpr const char* kOp = "aicf.norm_gated";
  static constexpr const char* kFeatures =
      "gate_scales up_scales gate_zeros up_zeros eps gain_offset group group_rows "
      "activation=none|relu|gelu|gelu_tanh format=1";
  enum Input : uint8_t { kX, kGain, kGate, kUp, kGateScales, kUpScales, kGateZeros, kUpZeros };

  Matrix x;
  Gain gain;
  Weight gate, up;
  AicfActivation activation;
  Matrix out;

  static NormGated of(const Call& call) {
    return {matrix_of(call, kX),
            Gain::of(call, kGain),
            Weight::of(call, kGate, kGateScales, kGateZeros),
            Weight::of(call, kUp, kUpScales, kUpZeros),
            call.attr<LayerAttr>().activation,
            Matrix::of(call.output())};
  }
};

}  // namespace aicf::sdk::decode
