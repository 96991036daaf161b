// The largest rank or the total mass among a warp's or a block's threads. The order of a sum is
// fixed, and every thread gets the same bits.
#pragma once

#include <aicf/engine/group.cuh>

#include "order.hpp"

namespace aicf::decode {

AICF_DEVICE uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

AICF_DEVICE uint64_t largest_in_warp(uint64_t rank) {
  const uint32_t key = __reduce_max_sync(~0U, static_cast<uint32_t>(rank >> 32));
  return uint64_t{key} << 32 |
         __reduce_max_sync(~0U, rank >> 32 == key ? static_cast<uint32_t>(rank) : 0U);
}

AICF_DEVICE float sum_of_warp(float mass) { return engine::combine_lanes(engine::Sum(), mass); }

/// All threads of the block, which are whole warps, make every call.
class BlockTally {
 public:
  AICF_DEVICE uint64_t largest(uint64_t rank) {
    rank = largest_in_warp(rank);
    return blockDim.x == 32 ? rank : largest_in_warp(exchange(rank));
  }

  AICF_DEVICE float sum(float mass) {
    mass = sum_of_warp(mass);
    return blockDim.x == 32 ? mass : sum_of_warp(__uint_as_float(exchange(__float_as_uint(mass))));
  }

 private:
  /// Lane i gets what warp i gave, or 0. Two boards take turns, so one barrier is enough.
  AICF_DEVICE uint64_t exchange(uint64_t of_warp) {
    __shared__ uint64_t boards[2][32];
    const unsigned lane = threadIdx.x % 32;
    turn_ ^= 1;
    if (lane == 0) boards[turn_][threadIdx.x / 32] = of_warp;
    __syncthreads();
    return lane < blockDim.x / 32 ? boards[turn_][lane] : 0;
  }

  unsigned turn_ = 0;
};

}  // namespace aicf::decode
