// A barrier for some of a block's warps, from sm_80 on. Named barriers are 2% faster here, but
// racecheck then reports races across the __syncthreads that follow them.
#pragma once

#include <aicf/tile/barrier.cuh>

namespace aicf::quantized {

#if __CUDA_ARCH__ >= 900
#define AICF_POLL "mbarrier.try_wait"
#else
#define AICF_POLL "mbarrier.test_wait"
#endif

/// The barrier was initialised with the count of the threads that call this.
AICF_DEVICE void meet_at(tile::Barrier& barrier) {
  asm volatile(
      "{ .reg .b64 phase; .reg .pred done;"
      "mbarrier.arrive.shared.b64 phase, [%0];"
      "again: " AICF_POLL
      ".shared.b64 done, [%0], phase;"
      "@!done bra again; }" ::"r"(barrier.address())
      : "memory");
}

#undef AICF_POLL

}  // namespace aicf::quantized
