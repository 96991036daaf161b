// The plugin of fixture.c, for a GPU. Its two kernels linger and pass the data through the
// workspace, so that much work is in flight at each swap.
#include <aicf/sdk/cuda.hpp>
#include <aicf/sdk/plugin.hpp>

using namespace aicf;

namespace {

#ifdef FIXTURE_minus
constexpr float kZero = -0.0F;
#else
constexpr float kZero = 0.0F;
#endif

constexpr unsigned kThreads = 256;

/// A positive first input is the number of clock ticks to linger for.
__global__ void stage(const float* x, float* staged, int64_t count) {
  const auto ticks = static_cast<int64_t>(x[0] > 0 ? x[0] : 50'000);
  for (const int64_t start = clock64(); clock64() - start < ticks;) {
  }
  for (int64_t i = threadIdx.x; i < count; i += kThreads) staged[i] = x[i];
}

__global__ void finish(const float* staged, float* out, int64_t count) {
  for (int64_t i = threadIdx.x; i < count; i += kThreads) {
    out[i] = staged[i] < 0 ? kZero : staged[i];
  }
}

struct Relu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const TensorDesc& x = call.input(0);
    if (x.dtype != AICF_F32 || x.ndim != 1 || !x.contiguous || !call.output().contiguous) {
      return sdk::unsupported("takes contiguous f32 vectors alone");
    }
    return AICF_PRIORITY_GENERIC;
  }
  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& /*call*/) const override {
    sdk::load_kernel(stage);
    sdk::load_kernel(finish);
    return {};
  }
  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return call.input(0).shape[0] * sizeof(float);
  }
  void launch(const sdk::Call& call) const override {
    const int64_t count = call.input(0).shape[0];
    auto* staged = static_cast<float*>(call.workspace());
    const sdk::LaunchShape shape{1, kThreads};
    sdk::launch_kernel(call, stage, shape, static_cast<const float*>(call.input(0).data), staged,
                       count);
    sdk::launch_kernel(call, finish, shape, staged, static_cast<float*>(call.output().data), count);
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<Relu>({.name = "relu", .op = "relu", .device = AICF_DEVICE_CUDA});
}

}  // namespace

AICF_DEFINE_PLUGIN("swap", "", define)
