// The ops' activations by the standard library's functions, in float or double, for the host and
// for CUDA. <aicf/tile/activation.cuh> has faster ones for GPU kernels.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/portable.hpp>
#include <cmath>

namespace aicf::sdk {

/// The negative tails do not cancel. As in PyTorch, NaN gives NaN, and so does -inf in all but
/// relu.
template <class T>
AICF_HOST_DEVICE T activate(AicfActivation activation, T x) {
  switch (activation) {
    case AICF_ACTIVATION_RELU: return x < 0 ? T{0} : x;
    case AICF_ACTIVATION_GELU: return x / 2 * std::erfc(x * T(-0.70710678118654752));
    case AICF_ACTIVATION_GELU_TANH:  // (1 + tanh u) / 2 is the logistic function of 2u
      return x / (1 + std::exp(T(-1.5957691216057307) * x * (1 + T(0.044715) * x * x)));
    case AICF_ACTIVATION_SILU: return x / (1 + std::exp(-x));
    default: return x;
  }
}

/// The activation that a call of `gelu` asks for.
constexpr AicfActivation gelu_activation(const AicfGeluAttr& attr) {
  return attr.approximate == AICF_APPROXIMATE_TANH ? AICF_ACTIVATION_GELU_TANH
                                                   : AICF_ACTIVATION_GELU;
}

}  // namespace aicf::sdk
