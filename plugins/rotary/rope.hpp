// aicf.rope: the rotary position embedding of queries and keys, in one call.
//
// q and k are [batch, heads, tokens, length] and may differ in heads. cos and sin are
// [batch or 1, tokens, length]. Element i of a head's first half turns with element i of its
// second:
//
//   out = x * cos + concat(-second half, first half) * sin
#pragma once

#include <aicf/sdk.hpp>
#include <aicf/sdk/portable.hpp>

namespace aicf::rotary {

constexpr const char* kOp = "aicf.rope";
constexpr uint32_t kFlags =
    AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT | sdk::kNoDeviceState;

/// The inputs. The first two also number their outputs.
enum Input : uint8_t { kQ, kK, kCos, kSin };

/// Where an operand keeps each head. cos and sin repeat over the heads.
template <class T>
struct Heads {
  T* data;
  int64_t batch_stride, head_stride, token_stride, stride;

  explicit Heads(const TensorDesc& tensor)
      : data(static_cast<T*>(tensor.data)),
        batch_stride(sdk::broadcast_stride(tensor, tensor.ndim)),
        head_stride(tensor.ndim == 4 ? tensor.stride[1] : 0),
        token_stride(sdk::broadcast_stride(tensor, 2)),
        stride(sdk::broadcast_stride(tensor, 1)) {}

  [[nodiscard]] AICF_HOST_DEVICE T* at(int64_t batch, int64_t head, int64_t token) const {
    return data + batch * batch_stride + head * head_stride + token * token_stride;
  }
};

void add_gpu_variant(sdk::Plugin& plugin);

}  // namespace aicf::rotary
