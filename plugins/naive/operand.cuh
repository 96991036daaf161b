// Tensors as the kernels see them. Dtypes and ranks are run-time values, so one kernel serves all.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <aicf/sdk.hpp>
#include <aicf/sdk/cuda.hpp>
#include <aicf/sdk/loop_nest.hpp>

namespace aicf::naive {

struct Operand {
  void* data = nullptr;
  AicfDtype dtype = AICF_DTYPE_NONE;

  static Operand of(const TensorDesc* tensor) {
    return tensor != nullptr ? Operand{tensor->data, tensor->dtype} : Operand{};
  }

  [[nodiscard]] __device__ bool present() const { return dtype != AICF_DTYPE_NONE; }

  /// T is the type that the kernel computes in: float or double.
  template <class T>
  [[nodiscard]] __device__ T load(int64_t offset) const {
    if (dtype == AICF_F32) return at<float>(offset);
    if (dtype == AICF_BF16) return __bfloat162float(at<__nv_bfloat16>(offset));
    if (dtype == AICF_F16) return __half2float(at<__half>(offset));
    return static_cast<T>(load_rare(offset));
  }

  template <class T>
  __device__ void store(int64_t offset, T value) const {
    if (dtype == AICF_F32) {
      at<float>(offset) = static_cast<float>(value);
    } else if (dtype == AICF_BF16) {
      at<__nv_bfloat16>(offset) = __nv_bfloat16(value);
    } else if (dtype == AICF_F16) {
      at<__half>(offset) = __half(value);
    } else {
      store_rare(offset, value);
    }
  }

 private:
  template <class Element>
  [[nodiscard]] __device__ Element& at(int64_t offset) const {
    return static_cast<Element*>(data)[offset];
  }

  [[nodiscard]] __device__ double load_rare(int64_t offset) const {
    if (dtype == AICF_F8E4M3) return static_cast<double>(at<sdk::Float8E4M3>(offset));
    if (dtype == AICF_F8E5M2) return static_cast<double>(at<sdk::Float8E5M2>(offset));
    return at<double>(offset);
  }

  __device__ void store_rare(int64_t offset, double value) const {
    if (dtype == AICF_F8E4M3) {
      at<sdk::Float8E4M3>(offset) = sdk::Float8E4M3(value);
    } else if (dtype == AICF_F8E5M2) {
      at<sdk::Float8E5M2>(offset) = sdk::Float8E5M2(value);
    } else {
      at<double>(offset) = value;
    }
  }
};

/// A copy of an sdk::LoopNest that a kernel can take as a parameter, at any depth.
template <size_t Operands>
struct Loops {
  struct Offsets {
    int64_t of[Operands];
  };

  int64_t count;
  int depth = 0;
  int64_t lengths[63] = {};  // each is 2 or more, and their product fits 63 bits
  Offsets strides[63] = {};

  explicit Loops(const sdk::LoopNest<Operands>& nest) : count(nest.count()) {
    for (const auto& loop : nest.loops()) {
      std::ranges::copy(loop.stride, strides[depth].of);
      lengths[depth++] = loop.length;
    }
  }

  [[nodiscard]] __device__ Offsets offsets(int64_t index) const {
    Offsets result{};
#pragma unroll 1
    for (int level = 0; level < depth; ++level) {
      const int64_t outer = level + 1 < depth ? index / lengths[level] : 0;
      const int64_t step = index - outer * lengths[level];
      for (size_t i = 0; i < Operands; ++i) result.of[i] += step * strides[level].of[i];
      index = outer;
    }
    return result;
  }
};

/// The grid for `blocks` blocks' worth of work. Kernels loop over what does not fit.
inline dim3 grid_for(int64_t blocks) {
  return {static_cast<unsigned>(std::min<int64_t>(blocks, 1 << 20))};
}

inline sdk::Support support_on_device(const sdk::Call& call) {
  if (call.device().compute_capability < 80) return sdk::unsupported("needs sm_80 or later");
  return AICF_PRIORITY_FALLBACK;
}

/// Accepts every problem whose dtypes the kernels know, and has a kernel for f32 and one for f64.
template <class Kernel>
class Fallback : public sdk::Variant {
 public:
  Fallback(Kernel* in_float, Kernel* in_double) : in_float_(in_float), in_double_(in_double) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    for (const AicfDtype dtype : {call.input(0).dtype, call.output().dtype}) {
      if (!sdk::is_float(dtype) && !sdk::is_fp8(dtype)) return sdk::unsupported("needs floats");
    }
    return support_on_device(call);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    sdk::load_kernel(kernel(call));
    return {};
  }

 protected:
  [[nodiscard]] Kernel* kernel(const sdk::Call& call) const {
    return call.input(0).dtype == AICF_F64 ? in_double_ : in_float_;
  }

 private:
  Kernel* in_float_;
  Kernel* in_double_;
};

}  // namespace aicf::naive
