// Partial sums on their way from block to block, through the workspace. Each
// warp passes its registers to the same warp of the next block, so no warp waits for its
// neighbours.
#pragma once

#include <aicf/tile/threads.cuh>

#include "global_memory.cuh"
#include "problem.hpp"

namespace aicf::tensor_core {

template <class Accumulator>
class PartialTile {
 public:
  /// For this warp's part of the `tile`th of the tiles that are split.
  AICF_DEVICE PartialTile(const PartialTileSpace& space, int tile, int warps_per_tile) {
    const int slot = tile * warps_per_tile + tile::warp_index() % warps_per_tile;
    flag_ = space.flags + slot;
    sums_ = reinterpret_cast<float4*>(space.sums) + slot * kQuads * tile::kWarpSize +
            tile::lane_index();
  }

  /// Leaves the sums of the steps before `step`.
  AICF_DEVICE void store_partial(const Accumulator& c, int step) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float* quad = c.values + 4 * i;
      __stcg(sums_ + i * tile::kWarpSize, make_float4(quad[0], quad[1], quad[2], quad[3]));
    }
    __syncwarp();
    if (tile::lane_index() == 0) store_release(flag_, kReady + step);
  }

  /// Waits for those sums, and makes them the accumulator's.
  AICF_DEVICE void load_partial(Accumulator& c, int step) const {
    wait_for(step);
    c.clear();
#pragma unroll
    for (int i = 0; i < kQuads; ++i) load_published(c.values + 4 * i, sums_ + i * tile::kWarpSize);
  }

  /// Waits for them, and adds them to the accumulator, as many at once as registers allow.
  AICF_DEVICE void add_partial(Accumulator& c, int step) const {
    constexpr int kAtOnce = kQuads <= 12 ? kQuads : kQuads / 2;
    wait_for(step);
#pragma unroll
    for (int first = 0; first < kQuads; first += kAtOnce) {
      float values[4 * kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        load_published(values + 4 * i, sums_ + (first + i) * tile::kWarpSize);
      }
#pragma unroll
      for (int i = 0; i < 4 * kAtOnce; ++i) c.values[4 * first + i] += values[i];
    }
  }

 private:
  /// If the sums' block can never start, the launch fails rather than hang the GPU.
  AICF_DEVICE void wait_for(int step) const {
    uint64_t flag = 0;
    uint32_t polls = 0;
    do {
      // A trap here would make ptxas spill, so the launch is ended by a read that faults.
      flag = load_acquire(++polls < kMostPolls ? flag_ : nullptr);
    } while (flag != kReady + step);
    __syncwarp();
    if (tile::lane_index() == 0) *flag_ = 0;
  }

  static constexpr int kQuads = Accumulator::kValues / 4;

  /// Each goes to L2, so this is about a minute. Time in which the block is preempted does not
  /// count.
  static constexpr uint32_t kMostPolls = 1U << 28;

  /// The workspace is never cleared, so a flag is 64 bits that nothing else writes (as a double
  /// it is a signalling NaN), and whoever reads it wipes it.
  static constexpr uint64_t kReady = 0xFFF4'A1CF'7F9B'0000;

  uint64_t* flag_;
  float4* sums_;
};

}  // namespace aicf::tensor_core
