// The largest rank and the total mass among a warp's or a block's threads. The order of the sum is
// fixed, and every thread gets the same bits.
#pragma once

#include <aicf/engine/group.cuh>

#include "order.hpp"

namespace aicf::decode {

struct Tally {
  uint64_t rank = 0;
  float mass = 0;
};

AICF_DEVICE uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

AICF_DEVICE uint64_t largest_in_warp(uint64_t rank) {
  const uint32_t key = __reduce_max_sync(~0U, static_cast<uint32_t>(rank >> 32));
  return uint64_t{key} << 32 |
         __reduce_max_sync(~0U, rank >> 32 == key ? static_cast<uint32_t>(rank) : 0U);
}

AICF_DEVICE Tally tally_of_warp(Tally own) {
  return {largest_in_warp(own.rank), engine::combine_lanes(engine::Sum(), own.mass)};
}

/// All threads of the block, which are whole warps, make every call.
class BlockTally {
 public:
  AICF_DEVICE uint64_t largest(uint64_t rank) {
    rank = largest_in_warp(rank);
    return blockDim.x == 32 ? rank : largest_in_warp(exchange({rank, 0}).rank);
  }

  AICF_DEVICE Tally combine(Tally own) {
    own = tally_of_warp(own);
    return blockDim.x == 32 ? own : tally_of_warp(exchange(own));
  }

 private:
  /// Lane i gets what warp i gave. Two boards take turns, so one barrier is enough.
  AICF_DEVICE Tally exchange(Tally of_warp) {
    __shared__ uint64_t ranks[2][32];
    __shared__ float masses[2][32];
    const unsigned lane = threadIdx.x % 32;
    turn_ ^= 1;
    if (lane == 0) {
      ranks[turn_][threadIdx.x / 32] = of_warp.rank;
      masses[turn_][threadIdx.x / 32] = of_warp.mass;
    }
    __syncthreads();
    return lane < blockDim.x / 32 ? Tally{ranks[turn_][lane], masses[turn_][lane]} : Tally{};
  }

  unsigned turn_ = 0;
};

}  // namespace aicf::decode
