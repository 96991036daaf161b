// Copies by cp.async whose end a barrier awaits, and not the thread that started them.
#pragma once

#include <aicf/tile/async_copy.cuh>
#include <aicf/tile/barrier.cuh>

namespace aicf::quantized {

/// This thread arrives once its copies so far have landed.
AICF_DEVICE void arrive_after_copies(tile::Barrier& barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier.address())
               : "memory");
}

/// Before such a thread ends.
AICF_DEVICE void finish_copies() {
  tile::commit_copies();
  tile::wait_for_own_copies<0>();
}

}  // namespace aicf::quantized
