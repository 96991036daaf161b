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

}  // namespace aicf::tile
