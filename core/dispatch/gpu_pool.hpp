// GPU memory from a stream-ordered pool of aicf's own. Unlike cuMemAlloc's, it can be freed without
// waiting for the device.
#pragma once

#include <cstdint>

#include "core/model/device.hpp"

namespace aicf::core {

/// Each function needs the GPU's primary context to be current, and a relaxed capture mode.
class GpuPool {
 public:
  /// There is one for each GPU, and a new one after a reset.
  static const GpuPool& of(const Device& gpu);

  explicit GpuPool(const Device& gpu);

  /// Memory that any stream may use at once, or null if the GPU has too little.
  [[nodiscard]] void* allocate(uint64_t size) const;
  /// Gives it back to the driver. The work that used it has finished.
  void free(void* memory) const;

 private:
  const Device* gpu_;
  platform::cuda::Handle pool_ = nullptr;  // null on a GPU that has no pools, as some virtual ones
  Stream stream_ = nullptr;                // nothing is ever queued on it
};

}  // namespace aicf::core
