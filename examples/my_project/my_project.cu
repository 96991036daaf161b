// On a GPU, the lanes are neighbouring threads of a warp.
#include <cuda_bf16.h>

#include <aicf/sdk/cuda.hpp>

#include "my_project.hpp"

using namespace aicf;

namespace {

using Bf16 = __nv_bfloat16;
constexpr int kThreads = 128;

__global__ void project_kernel(Project p) {
  const int64_t index = (int64_t{blockIdx.x} * kThreads + threadIdx.x) / kLanes;
  if (index >= p.out.rows * p.out.columns) return;
  const int64_t i = index / p.out.columns;
  const int64_t j = index % p.out.columns;
  const int lane = static_cast<int>(threadIdx.x % kLanes);
  const Bf16* x = row_of<Bf16>(p.x, i);
  const Bf16* w = row_of<Bf16>(p.weight.values, j);

  float sum = 0;
  for (int64_t k = lane; k < p.x.columns; k += kLanes) sum += float{x[k]} * float{w[k]};
  for (int step = kLanes / 2; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (p.residual.data != nullptr) sum += float{row_of<Bf16>(p.residual, i)[j]};
  if (lane == 0) row_of<Bf16>(p.out, i)[j] = sum;
}

struct OnGpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return support_of(call, AICF_BF16);
  }

  void launch(const sdk::Call& call) const override {
    const Project p = Project::of(call);
    const int64_t threads = p.out.rows * p.out.columns * kLanes;
    const auto blocks = static_cast<unsigned>((threads + kThreads - 1) / kThreads);
    sdk::launch_kernel(call, project_kernel, {.grid = blocks, .block = kThreads}, p);
  }
};

}  // namespace

void add_cuda_variant(sdk::Plugin& plugin) {
  plugin.add<OnGpu>({.name = "cuda_" + std::to_string(kLanes),
                     .op = Project::kOp,
                     .device = AICF_DEVICE_CUDA,
                     .understands = "residual",
                     .samples = {"bf16:2x100 bf16:7x100 residual=bf16:2x7"}});
}
