// Who a thread is, in its warpgroup and its cluster, and how those groups meet. All but the
// indices within a block need sm_90a.
#pragma once

#include <aicf/tile/layout.hpp>

namespace aicf::tile {

/// Tells the compiler that a value is the same across the warp. What follows from it can then live
/// in uniform registers, and branches on it need no reconvergence.
AICF_DEVICE int uniform(int value) { return __shfl_sync(~0U, value, 0); }

AICF_DEVICE int warp_index() { return uniform(threadIdx.x / kWarpSize); }
AICF_DEVICE int warpgroup_index() { return warp_index() / 4; }
AICF_DEVICE uint32_t lane_index() { return threadIdx.x % kWarpSize; }
AICF_DEVICE uint32_t index_in_warpgroup() { return threadIdx.x % kWarpgroupSize; }

/// True in one lane of a converged warp, always the same one.
AICF_DEVICE bool elect_one_lane() {
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

/// True in one thread of a warpgroup. Every thread of it calls this.
AICF_DEVICE bool elect_one_thread() { return warp_index() % 4 == 0 && elect_one_lane(); }

/// A producer warpgroup gives up registers so that two or three consumers can take them. The kernel
/// needs __launch_bounds__(384, 1) or (512, 1), and each role must be one branch of a single
/// if/else.
template <int Kept = 24>
AICF_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Kept));
}

/// `Kept` is what the producer keeps.
template <int Consumers = 2, int Kept = 24>
AICF_DEVICE void take_more_registers() {
  constexpr int kAtLaunch = 512 / (Consumers + 1) / 8 * 8 * (Consumers + 1);
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"((kAtLaunch - Kept) / Consumers / 8 * 8));
}

/// A block that was launched without a cluster is a cluster of one.
AICF_DEVICE uint32_t rank_in_cluster() {
  uint32_t rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

AICF_DEVICE int cluster_index() {
  int index = 0;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
  return index;
}

AICF_DEVICE int cluster_count() {
  int count = 0;
  asm("mov.u32 %0, %%nclusterid.x;" : "=r"(count));
  return count;
}

/// Waits for every thread of the cluster, and makes their earlier writes visible.
AICF_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
}

/// The two halves of `meet_cluster`, for a thread that has work to do in between.
AICF_DEVICE void arrive_in_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
AICF_DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Waits for every thread of the cluster, without waiting for their writes to land.
AICF_DEVICE void meet_cluster() {
  arrive_in_cluster();
  wait_for_cluster();
}

/// Waits until `threads` threads of the block have reached barrier `id`, from 1 to 15.
AICF_DEVICE void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Lets the first `count` warpgroups use the tensor cores in turn. It uses the last `count` of the
/// 16 barriers. Each `wait` answers one `pass` by the warpgroup before.
class Turns {
 public:
  AICF_DEVICE explicit Turns(int warpgroup, int count = 2)
      : own_(16 - count + warpgroup), next_(own_ == 15 ? 16 - count : own_ + 1) {}
  AICF_DEVICE void wait() const { sync_threads(own_, 2 * kWarpgroupSize); }
  AICF_DEVICE void pass() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(next_), "n"(2 * kWarpgroupSize) : "memory");
  }

 private:
  int own_;
  int next_;
};

}  // namespace aicf::tile
