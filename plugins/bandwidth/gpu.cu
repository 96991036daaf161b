// Each block reads one chunk and writes it, as far as the input and the output reach. It is
// launched as the streaming kernels are, and the race keeps whichever variant is fastest.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/overlap.cuh>

#include "sweep.hpp"

namespace aicf::bandwidth {
namespace {

constexpr int kVectorBytes = sizeof(uint4);
constexpr int kThreads = 512;

/// The start of the vector in which a buffer of `bytes` ends.
__device__ int64_t last_vector(int64_t bytes) { return bytes & -int64_t{kVectorBytes}; }

/// Writes the two vectors in which the input and the output end, a byte for each lane of a warp.
__device__ void write_ends(const Sweep& sweep) {
  const int64_t end = threadIdx.x < kVectorBytes ? sweep.read_bytes : sweep.write_bytes;
  const int64_t at = last_vector(end) + threadIdx.x % kVectorBytes;
  if (at < sweep.write_bytes) sweep.output[at] = at < sweep.read_bytes ? sweep.input[at] : 0;
}

/// Neighbouring blocks take chunks from `1 << region_bits` regions in turn. `never` is 0, which the
/// compiler cannot know, so it keeps the loads whose values are not stored.
template <int Vectors>
__global__ void sweep_kernel(const Sweep sweep, const int region_bits, const uint32_t never) {
  const int64_t chunk = (blockIdx.x & ((1 << region_bits) - 1)) * (gridDim.x >> region_bits) +
                        (blockIdx.x >> region_bits);
  const int64_t first = (chunk * Vectors * kThreads + threadIdx.x) * kVectorBytes;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (blockIdx.x == 0 && threadIdx.x < 2 * kVectorBytes) write_ends(sweep);

  uint4 vectors[Vectors] = {};
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t at = first + v * kThreads * kVectorBytes;
    if (at < last_vector(sweep.read_bytes)) {
      vectors[v] = *reinterpret_cast<const uint4*>(sweep.input + at);
    }
  }
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t at = first + v * kThreads * kVectorBytes;
    const uint4 vector = vectors[v];
    const bool written = at < last_vector(sweep.write_bytes) && at != last_vector(sweep.read_bytes);
    if (((vector.x ^ vector.y ^ vector.z ^ vector.w) & never) != 0 || written) {
      *reinterpret_cast<uint4*>(sweep.output + at) = vector;
    }
  }
}

template <int Vectors>
class KernelSweep : public sdk::Variant {
 public:
  /// Unless `mixed`, the part that is both read and written comes first, and the rest after it.
  explicit KernelSweep(bool mixed) : mixed_(mixed) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (call.device().compute_capability < 80) return sdk::unsupported("needs sm_80 or later");
    if (std::min(call.input(0).alignment, call.output().alignment) < kVectorBytes) {
      return sdk::unsupported("needs 16-byte alignment");
    }
    return support_if_contiguous(call, AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call&) const override {
    sdk::load_kernel(sweep_kernel<Vectors>);
    return {};
  }

  void launch(const sdk::Call& call) const override {
    const Sweep sweep = Sweep::of(call);
    const int region_bits = mixed_ ? 1 : 0;
    const int64_t chunks = sdk::ceil_div(sweep.longer(), kThreads * Vectors * kVectorBytes);
    const sdk::LaunchShape shape{
        .grid = static_cast<unsigned>(sdk::round_up(chunks, 1 << region_bits)),
        .block = kThreads,
        .overlap = true};
    sdk::launch_kernel(call, sweep_kernel<Vectors>, shape, sweep, region_bits, 0U);
  }

 private:
  bool mixed_;
};

/// The device's own copy, so that the baseline is never slower than that.
class DeviceCopy : public sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const Sweep sweep = Sweep::of(call);
    if (sweep.read_bytes != sweep.write_bytes)
      return sdk::unsupported("writes as much as it reads");
    return support_if_contiguous(call, AICF_PRIORITY_GENERIC);
  }

  void launch(const sdk::Call& call) const override {
    const Sweep sweep = Sweep::of(call);
    sdk::check(cudaMemcpyAsync(sweep.output, sweep.input, sweep.read_bytes,
                               cudaMemcpyDeviceToDevice, sdk::cuda_stream(call)),
               "the copy");
  }
};

}  // namespace

void add_gpu_variants(sdk::Plugin& plugin) {
  for (const bool mixed : {false, true}) {
    const std::string order = mixed ? "_mixed" : "";
    plugin.add<KernelSweep<1>>(info_of("gpu_16" + order, AICF_DEVICE_CUDA), mixed);
    plugin.add<KernelSweep<2>>(info_of("gpu_32" + order, AICF_DEVICE_CUDA), mixed);
  }
  plugin.add<DeviceCopy>(info_of("gpu_copy", AICF_DEVICE_CUDA));
}

}  // namespace aicf::bandwidth
