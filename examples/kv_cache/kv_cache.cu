// The update on a GPU: a block for each token, which copies bits and so serves any dtype of a size.
#include <aicf/sdk/cuda.hpp>

#include "kv_cache.hpp"

using namespace aicf::sdk;

namespace kv_cache {
namespace {

/// Rows of a tensor, for a kernel: a TensorDesc's shape and strides are in host memory.
struct Rows {
  void* data;
  int64_t count, row_stride, stride;

  template <class Bits>
  __device__ Bits& at(int64_t row, int64_t i) const {
    return static_cast<Bits*>(data)[row * row_stride + i * stride];
  }
};

template <class Bits>
__global__ void scatter(Rows cache, Rows values, Rows slots, int64_t width) {
  for (int64_t token = blockIdx.x; token < values.count; token += gridDim.x) {
    const int32_t slot = slots.at<int32_t>(token, 0);
    if (slot < 0 || slot >= cache.count) continue;
    for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
      cache.at<Bits>(slot, i) = values.at<Bits>(token, i);
    }
  }
}

auto kernel_for(const Call& call) {
  const int size = dtype_size(call.input(kCache).dtype);
  return size == 2 ? scatter<uint16_t> : size == 4 ? scatter<uint32_t> : scatter<uint64_t>;
}

Rows rows_of(const aicf::TensorDesc& tensor, int64_t offset = 0) {
  return {static_cast<char*>(tensor.data) + offset * dtype_size(tensor.dtype), tensor.shape[0],
          tensor.stride[0], tensor.stride[tensor.ndim - 1]};
}

struct OnCuda : Variant {
  [[nodiscard]] Support supported(const Call& call) const override {
    if (call.device().compute_capability < 80) return unsupported("needs sm_80 or later");
    return AICF_PRIORITY_GENERIC;
  }

  [[nodiscard]] std::unique_ptr<Prepared> prepare(const Call& call) const override {
    load_kernel(kernel_for(call));
    return {};
  }

  void launch(const Call& call) const override {
    const auto& cache = call.input(kCache);
    const Rows values = rows_of(call.input(kValues));
    const int64_t position = call.attr<Attr>().position;
    if (position < 0 || position >= cache.shape[1] || values.count == 0) return;
    const auto blocks = static_cast<unsigned>(std::min<int64_t>(values.count, 4096));
    launch_kernel(call, kernel_for(call), {blocks, 128}, rows_of(cache, position * cache.stride[1]),
                  values, rows_of(call.input(kSlots)), cache.shape[2]);
  }
};

}  // namespace

void add_cuda_variant(Plugin& plugin) {
  plugin.add<OnCuda>({.name = "cuda",
                      .op = kOp,
                      .device = AICF_DEVICE_CUDA,
                      .flags = AICF_VARIANT_DETERMINISTIC,
                      .understands = "position"});
}

}  // namespace kv_cache
