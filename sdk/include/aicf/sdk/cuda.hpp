// Host-side helpers for variants that launch CUDA kernels.
#pragma once

#include <cuda_runtime.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/portable.hpp>
#include <atomic>
#include <string>
#include <utility>

namespace aicf::sdk {

/// Throws if a CUDA call failed. `doing` completes "... failed", as in "the launch".
inline void check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // so that a later launch is not blamed for it
  throw Error(AICF_ERROR, std::string(doing) + " failed: " + cudaGetErrorString(error));
}

inline cudaStream_t cuda_stream(const Call& call) {
  return static_cast<cudaStream_t>(call.stream());
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  unsigned cluster_size = 1;  // along x; above 1 it needs sm_90
  /// Lets the kernel start while the one before it drains, on sm_90 and later. The kernel must then
  /// call tile::wait_for_earlier_kernels() before it touches global memory.
  bool overlap = false;
};

/// Loads a kernel on the current device and lets it use `shared_bytes` of dynamic shared memory.
/// Call it from `prepare`: loading may wait for running kernels, which `launch` must not do.
template <class... Parameters>
void load_kernel(void (*kernel)(Parameters...), size_t shared_bytes = 0) {
  check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                             cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shared_bytes)),
        "loading the kernel");
}

/// How many clusters of a loaded kernel the current device, of sm_90 or later, can run at once.
template <class... Parameters>
int resident_clusters(void (*kernel)(Parameters...), const LaunchShape& shape) {
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {shape.cluster_size, 1, 1};
  const cudaLaunchConfig_t config{
      shape.cluster_size, shape.block, shape.shared_bytes, nullptr, &cluster, 1};
  int clusters = 0;
  check(cudaOccupancyMaxActiveClusters(&clusters, reinterpret_cast<const void*>(kernel), &config),
        "asking how many clusters fit");
  if (clusters == 0)
    throw Error(AICF_NOT_IMPLEMENTED, "no cluster of this size fits on the device");
  return clusters;
}

/// Whether the code that the current device runs for a kernel was compiled for sm_90 or later. Code
/// for older GPUs, which a newer one may run from PTX, has no clusters and waits for no earlier
/// kernel. Only the driver knows which code it picks from a library that holds several.
template <class... Parameters>
bool is_compiled_for_sm_90(void (*kernel)(Parameters...), const AicfDeviceInfo& device) {
  if (device.compute_capability < 90) return false;
  // Each launch asks, so answers are remembered: the address, the architecture, and one bit.
  constexpr size_t kSlots = 251;
  static std::atomic<uint64_t> answers[kSlots];
  const uint64_t question = reinterpret_cast<uintptr_t>(kernel) << 12 |
                            static_cast<uint64_t>(device.compute_capability) << 1;
  std::atomic<uint64_t>& slot = answers[question % kSlots];
  uint64_t answer = slot.load(std::memory_order_relaxed);
  if ((answer | 1) != (question | 1)) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)),
          "loading the kernel");
    answer = question | (attributes.ptxVersion >= 90 ? 1 : 0);
    slot.store(answer, std::memory_order_relaxed);
  }
  return (answer & 1) != 0;
}

/// Enqueues a kernel on the call's stream.
template <class... Parameters, class... Arguments>
void launch_kernel(const Call& call, void (*kernel)(Parameters...), const LaunchShape& shape,
                   Arguments&&... arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{shape.grid,        shape.block, shape.shared_bytes,
                            cuda_stream(call), attributes,  0};
  if (shape.cluster_size > 1) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeClusterDimension;
    attribute.val.clusterDim = {shape.cluster_size, 1, 1};
  }
  if (shape.overlap && is_compiled_for_sm_90(kernel, call.device())) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), "the launch");
}

}  // namespace aicf::sdk
