// Programmatic dependent launch: a kernel launched with LaunchShape::overlap sets itself up while
// the kernel before it drains. Before sm_90 both functions do nothing.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::tile {

/// Returns when all earlier work on the stream is done and visible. Every thread calls it before
/// its first global read or write. A load through a `const __restrict__` pointer or __ldg may be
/// moved above it by the compiler, so such kernels use neither.
AICF_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has called this or ended, the next kernel may start and run up to its own wait.
AICF_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Starts to bring an address into L2. This may come before the wait, since all writes pass through
/// L2: whatever an earlier kernel still stores there is what a later load sees.
AICF_DEVICE void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// The same for a range, whose address and size are multiples of 16. Before sm_90 it does nothing.
AICF_DEVICE void prefetch([[maybe_unused]] const void* address, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

}  // namespace aicf::tile
