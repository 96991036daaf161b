#include <aicf/sdk/cuda.hpp>
#include <aicf/sdk/plugin.hpp>
#include <aicf/sdk/tensor.hpp>

#include "add.hpp"

namespace aicf::bench {
namespace {

constexpr int kThreads = 256;

__global__ void add(const float* a, const float* b, float* out, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) out[i] = a[i] + b[i];
}

struct Add : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    for (const TensorDesc* tensor : {&call.input(0), &call.input(1), &call.output()}) {
      if (tensor->dtype != AICF_F32 || !tensor->contiguous ||
          sdk::element_count(*tensor) != sdk::element_count(call.output())) {
        return sdk::unsupported("needs dense f32 tensors of one shape");
      }
    }
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    launch_add(static_cast<const float*>(call.input(0).data),
               static_cast<const float*>(call.input(1).data),
               static_cast<float*>(call.output().data), sdk::element_count(call.output()),
               call.stream());
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<Add>({.name = "add", .op = "add", .device = AICF_DEVICE_CUDA});
}

}  // namespace

void launch_add(const float* a, const float* b, float* out, int64_t count, Stream stream) {
  const auto blocks = static_cast<unsigned>(sdk::ceil_div(count, kThreads));
  add<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(a, b, out, count);
  sdk::check(cudaGetLastError(), "the launch");
}

const AicfPlugin* add_plugin() {
  static constexpr AicfPlugin plugin = sdk::Plugin::describe<define>("plain", "");
  return &plugin;
}

}  // namespace aicf::bench
