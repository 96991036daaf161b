// Host-side helpers for variants that launch CUDA kernels.
#pragma once

#include <cuda_runtime.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/portable.hpp>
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

namespace detail {
/// Code compiled only for older GPUs has no wait in it, so it must not overlap when a newer GPU
/// runs it from PTX.
constexpr bool compiled_for_overlap() {
#ifdef __CUDA_ARCH_LIST__
  return std::max({__CUDA_ARCH_LIST__}) >= 900;
#else
  return false;
#endif
}
}  // namespace detail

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
  if (shape.overlap && detail::compiled_for_overlap() && call.device().compute_capability >= 90) {
    cudaLaunchAttribute& attribute = attributes[config.numAttrs++];
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), "the launch");
}

}  // namespace aicf::sdk
