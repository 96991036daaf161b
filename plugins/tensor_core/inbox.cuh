// How the blocks of a cluster that split K add up a large tile. Each owns some of the warps, and
// the others send it those warps' sums, into its ring of stages.
#pragma once

#include <algorithm>

#include "division.cuh"

namespace aicf::tensor_core {

template <class Accumulator, int Warps>
class Inbox {
  static_assert(Warps >= kMostSplits, "each block must own a warp");
  static constexpr int kQuads = Accumulator::kValues / 4;

  struct WarpSums {
    float4 quads[kQuads][tile::kWarpSize];
  };

 public:
  /// Three splits share the warps unevenly, and may need more than four.
  static constexpr size_t kBytes =
      std::max(Ownership::slots(Warps, 3), Ownership::slots(Warps, kMostSplits)) * sizeof(WarpSums);

  /// One thread calls it before the block meets its cluster in `gather`.
  static AICF_DEVICE void open(tile::Barrier& landed, uint32_t split, int splits) {
    const uint32_t owned = Ownership::first_warp(split + 1, Warps, splits) -
                           Ownership::first_warp(split, Warps, splits);
    landed.initialise(1);
    landed.arrive_and_expect(owned * (splits - 1) * sizeof(WarpSums));
    tile::Barrier::publish();
  }

  /// Adds up this warp's sums in the block that owns them. The block's other threads must call
  /// `meet_cluster`.
  static AICF_DEVICE void gather(tile::Barrier& landed, Accumulator& c, const Part& part,
                                 int splits) {
    const auto [owner, first_slot] = Ownership::of(tile::warp_index(), Warps, splits);
    WarpSums* slots = tile::SharedMemory().take<WarpSums>() + first_slot;
    tile::meet_cluster();  // every ring is free
    if (part.split == owner) {
      landed.wait_for_sends(0);
      add_in_order(c, slots, owner, splits - 1);
      return;
    }
    WarpSums& sums = slots[part.split - (part.split > owner ? 1 : 0)];
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      landed.send_to_block(part.rank_of(owner), &sums.quads[i][tile::lane_index()],
                           c.values + 4 * i);
    }
  }

 private:
  /// Tiles at an edge overlap, and must agree to the bit. So whoever owns a sum adds its parts in
  /// the order of K: first the `earlier` ones, in the inbox.
  static AICF_DEVICE void add_in_order(Accumulator& c, WarpSums* sums, uint32_t earlier,
                                       int count) {
    const WarpSums* end = sums + count;
    const uint32_t lane = tile::lane_index();
#pragma unroll 1
    for (uint32_t other = 1; other < earlier; ++other, ++sums) {
#pragma unroll 4
      for (int i = 0; i < kQuads; ++i) {
        const float4 a = sums[0].quads[i][lane];
        float4& b = sums[1].quads[i][lane];
        b = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
      }
    }
#pragma unroll 1
    for (; sums != end; ++sums) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const float4 quad = sums->quads[i][lane];
        c.values[4 * i] += quad.x;
        c.values[4 * i + 1] += quad.y;
        c.values[4 * i + 2] += quad.z;
        c.values[4 * i + 3] += quad.w;
      }
    }
  }
};

}  // namespace aicf::tensor_core
