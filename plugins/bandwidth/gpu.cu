// Each block reads one chunk and writes it, as far as the input and the output reach. It is
// launched as the streaming kernels are, and the race keeps whichever variant is fastest.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/overlap.cuh>

#include "sweep.hpp"

namespace aicf::bandwidth {
namespace {

constexpr int kVectorBytes = sizeof(uint4);

/// Whether a buffer of `bytes` ends partway through the vector at `at`.
__device__ bool ends_in(int64_t at, int64_t bytes) {
  return at < bytes && bytes < at + kVectorBytes;
}

__device__ void copy_bytes(const Sweep& sweep, int64_t first) {
  uint8_t bytes[kVectorBytes];
#pragma unroll
  for (int i = 0; i < kVectorBytes; ++i) {
    bytes[i] = first + i < sweep.read_bytes ? sweep.input[first + i] : 0;
  }
#pragma unroll
  for (int i = 0; i < kVectorBytes; ++i) {
    if (first + i < sweep.write_bytes) sweep.output[first + i] = bytes[i];
  }
}

/// `never` is 0, which the compiler cannot know, so it keeps the loads whose values are not stored.
/// Neighbouring blocks take chunks from `1 << region_bits` regions in turn.
template <int Vectors>
__global__ void sweep_kernel(const Sweep sweep, const int region_bits, const uint32_t never) {
  const int64_t chunk = (blockIdx.x & ((1 << region_bits) - 1)) * (gridDim.x >> region_bits) +
                        (blockIdx.x >> region_bits);
  const int step = blockDim.x * kVectorBytes;
  const int64_t first = chunk * (Vectors * step) + threadIdx.x * kVectorBytes;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  uint4 vectors[Vectors] = {};
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t at = first + v * step;
    if (at + kVectorBytes <= sweep.read_bytes) {
      vectors[v] = *reinterpret_cast<const uint4*>(sweep.input + at);
    }
  }
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t at = first + v * step;
    const uint4 vector = vectors[v];
    const bool wanted = ((vector.x ^ vector.y ^ vector.z ^ vector.w) & never) != 0;
    if (ends_in(at, sweep.read_bytes) || ends_in(at, sweep.write_bytes)) {
      copy_bytes(sweep, at);
    } else if (at < sweep.write_bytes || wanted) {
      *reinterpret_cast<uint4*>(sweep.output + at) = vector;
    }
  }
}

template <int Vectors>
class KernelSweep : public sdk::Variant {
 public:
  /// Unless `mixed`, the part that is both read and written comes first, and the rest after it.
  KernelSweep(int threads, bool mixed) : threads_(threads), mixed_(mixed) {}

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
    int threads = threads_;
    int region_bits = mixed_ ? 1 : 0;
    bool overlap = true;
    const int64_t chunks = sdk::ceil_div(sweep.longer(), threads * Vectors * kVectorBytes);
    const sdk::LaunchShape shape{
        .grid = static_cast<unsigned>(sdk::round_up(chunks, 1 << region_bits)),
        .block = static_cast<unsigned>(threads),
        .overlap = overlap};
    sdk::launch_kernel(call, sweep_kernel<Vectors>, shape, sweep, region_bits, 0U);
  }

 private:
  int threads_;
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
  plugin.add<KernelSweep<1>>(info_of("gpu_16", AICF_DEVICE_CUDA), 256, false);
  plugin.add<KernelSweep<2>>(info_of("gpu_32", AICF_DEVICE_CUDA), 256, false);
  plugin.add<KernelSweep<4>>(info_of("gpu_64", AICF_DEVICE_CUDA), 256, false);
  plugin.add<DeviceCopy>(info_of("gpu_copy", AICF_DEVICE_CUDA));
}

}  // namespace aicf::bandwidth
