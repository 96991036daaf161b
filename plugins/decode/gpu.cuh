// What the GPU's variants share.
#pragma once

#include <aicf/sdk/decode_norm.cuh>

#include "plugin.hpp"

namespace aicf::decode {

/// `Kernels` has static functions `load<T>()` and `launch<T>(call)`, where T is the type of the
/// input `Typed`.
template <class Kernels, uint32_t Typed = 0>
struct OnGpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const Call& call) const override {
    return engine::support_for_floats(call, call.input(Typed), AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const Call& call) const override {
    engine::with_float_type(call.input(Typed).dtype,
                            []<class T>(T) { Kernels::template load<T>(); });
    return {};
  }

  void launch(const Call& call) const override {
    engine::with_float_type(call.input(Typed).dtype,
                            [&]<class T>(T) { Kernels::template launch<T>(call); });
  }
};

template <class View>
sdk::VariantInfo gpu_info(const char* name, uint32_t flags = 0) {
  return {.name = name,
          .op = View::kOp,
          .device = AICF_DEVICE_CUDA,
          .flags = kFlags | flags,
          .understands = View::kFeatures};
}

}  // namespace aicf::decode
