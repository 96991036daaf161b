// An mbarrier: a counter in shared memory that completes a phase when all its arrivals, and all the
// bytes that it was told to expect, have come. Pipeline is built on it, and hides its phases.
#pragma once

#include <aicf/tile/shared.cuh>

namespace aicf::tile {

class Barrier {
 public:
  AICF_DEVICE void initialise(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  /// Makes initialised barriers visible to TMA and to the cluster, once the threads have met.
  static AICF_DEVICE void publish() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  /// A condition here is no branch, so the compiler knows that the warp stays together.
  AICF_DEVICE void arrive(bool condition = true) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
            address()),
        "r"(uint32_t{condition})
        : "memory");
  }

  AICF_DEVICE void arrive_and_expect(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives at this barrier's twin in the cluster's block `rank`.
  AICF_DEVICE void arrive_in_block(uint32_t rank) {
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(address(), rank))
        : "memory");
  }

  /// Sends four floats to the same place as `local` in that block, whose twin counts their bytes.
  AICF_DEVICE void send_to_block(uint32_t rank, float4* local, const float* values) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
        "[%5];" ::"r"(address_in_block(shared_address(local), rank)),
        "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
        "r"(address_in_block(address(), rank))
        : "memory");
  }

  AICF_DEVICE void send_to_block(uint32_t rank, float* local, float value) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
            address_in_block(shared_address(local), rank)),
        "f"(value), "r"(address_in_block(address(), rank))
        : "memory");
  }

  /// Waits for the end of the phase with this parity. While you develop a kernel, define
  /// AICF_WAIT_LIMIT_CYCLES (as 4000000000, say), and a wait that would hang ends the kernel
  /// instead.
  AICF_DEVICE void wait(uint32_t parity) { spin</*InCluster=*/false>(parity); }

  /// The same, and then the thread may read what other blocks have sent. It acquires only shared
  /// memory, since a full acquire would empty L1.
  AICF_DEVICE void wait_for_sends(uint32_t parity) {
    spin</*InCluster=*/true>(parity);
    asm volatile("fence.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
  }

  AICF_DEVICE uint32_t address() const { return shared_address(&state_); }

 private:
  template <bool InCluster>
  AICF_DEVICE void spin(uint32_t parity) {
#ifdef AICF_WAIT_LIMIT_CYCLES
    if (try_wait<InCluster>(parity)) return;
    const int64_t start = clock64();
    while (!try_wait<InCluster>(parity)) {
      // A trap would join the roles' branches, and ptxas would then give consumers too few
      // registers.
      if (clock64() - start > AICF_WAIT_LIMIT_CYCLES) __brkpt();
    }
#else
    while (!try_wait<InCluster>(parity)) {
    }
#endif
  }

  template <bool InCluster>
  AICF_DEVICE bool try_wait(uint32_t parity) {
    uint32_t done = 0;
    if constexpr (InCluster) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 p, [%1], %2; "
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address()), "r"(parity)
          : "memory");
    } else {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
          "selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address()), "r"(parity)
          : "memory");
    }
    return done != 0;
  }

  uint64_t state_;
};

}  // namespace aicf::tile
