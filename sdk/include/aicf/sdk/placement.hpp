// Where a kernel's blocks go on the GPU.
#pragma once

#include <aicf/sdk/cuda.hpp>
#include <algorithm>

namespace aicf::sdk {

/// The shared memory to ask for, so that no SM has room for more than its even share of blocks. A
/// kernel that starts while the one before it drains finds few SMs free. The GPU would put as many
/// blocks on each of those as fit, and leave other SMs without any.
inline size_t shared_bytes_to_spread(const AicfDeviceInfo& device, int64_t blocks, size_t needed) {
  const int64_t share = ceil_div(blocks, int64_t{device.sm_count});
  return std::max<size_t>(needed, std::min<int64_t>(device.shared_memory_per_sm / (share + 1),
                                                    device.shared_memory_per_block));
}

/// A green context may have no room for a cluster of a loaded kernel.
template <class... Parameters>
bool fits_cluster(void (*kernel)(Parameters...), const LaunchShape& shape) {
  try {
    return resident_clusters(kernel, shape) > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace aicf::sdk
