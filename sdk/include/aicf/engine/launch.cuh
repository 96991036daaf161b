// What the engines' variants share on the host.
#pragma once

#include <aicf/sdk.hpp>
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/convert.cuh>
#include <type_traits>

namespace aicf::engine {

/// Returns `visit(T{})` for the device type of f32, f16 or bf16.
template <class Visitor>
decltype(auto) with_float_type(AicfDtype dtype, const Visitor& visit) {
  if (dtype == AICF_F16) return visit(__half{});
  if (dtype == AICF_BF16) return visit(__nv_bfloat16{});
  return visit(float{});
}

/// `priority` on a GPU that the engines run on, for a tensor of f32, f16 or bf16.
inline sdk::Support support_for_floats(const sdk::Call& call, const TensorDesc& tensor,
                                       AicfPriority priority) {
  if (call.device().compute_capability < 80) return sdk::unsupported("needs sm_80 or later");
  if (tensor.dtype != AICF_F32 && !sdk::is_half(tensor.dtype)) {
    return sdk::unsupported("takes f32, f16 or bf16, not " +
                            std::string(sdk::dtype_name(tensor.dtype)));
  }
  return priority;
}

/// A functor that has a constructor from the call reads its attributes there, at each launch.
template <class Function>
Function function_for(const sdk::Call& call) {
  if constexpr (std::is_constructible_v<Function, const sdk::Call&>) {
    return Function(call);
  } else {
    return Function{};
  }
}

inline dim3 grid_of(int64_t blocks) {
  if (blocks > INT32_MAX) throw sdk::Error(AICF_NOT_IMPLEMENTED, "it needs over 2^31 blocks");
  return {static_cast<unsigned>(blocks)};
}

/// A prepared problem that knows how to launch itself.
struct Launcher : sdk::Prepared {
  virtual void launch(const sdk::Call& call) const = 0;
};

}  // namespace aicf::engine
