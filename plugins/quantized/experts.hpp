// aicf.experts: a whole layer of a mixture of experts, once the router has chosen.
//
//   out[t] = sum over slots s of weights[t, s] * down[e] @ (activation(gate[e] @ x[t]) * (up[e] @
//   x[t]))
//
// e is indices[t, s], and a slot whose index is out of range is skipped. gate is the first half of
// the rows of gate_up, and up the second.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>

namespace aicf::quantized::experts {

constexpr const char* kOp = "aicf.experts";

/// The inputs. Each of the first layer's is followed by the second's.
enum Input : uint8_t {
  kX,
  kIndices,
  kWeights,
  kGateUp,
  kDown,
  kGateUpScales,
  kDownScales,
  kGateUpZeros,
  kDownZeros,
};

struct Attr {
  uint32_t struct_size = sizeof(Attr);
  int64_t group = 128;
  int64_t group_rows = 1;
  int32_t activation_index = 0;

  [[nodiscard]] AicfActivation activation() const {
    constexpr AicfActivation kInOrder[] = {AICF_ACTIVATION_SILU, AICF_ACTIVATION_GELU,
                                           AICF_ACTIVATION_GELU_TANH, AICF_ACTIVATION_RELU};
    return kInOrder[activation_index];
  }
};

constexpr const char* kFeatures =
    "gate_up_scales down_scales gate_up_zeros down_zeros group group_rows "
    "activation=gelu|gelu_tanh|relu format=1";

}  // namespace aicf::quantized::experts
