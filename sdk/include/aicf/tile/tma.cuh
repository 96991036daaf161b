// Loads of whole tiles by the Tensor Memory Accelerator. <aicf/tile/describe.hpp> makes a TmaLoad
// on the host. It must reach the kernel inside a `const __grid_constant__` parameter.
#pragma once

#include <aicf/tile/barrier.cuh>
#include <aicf/tile/threads.cuh>

namespace aicf::tile {

/// The driver's description of a batch of matrices, and of the box that one instruction moves.
struct alignas(64) TensorMap {
  uint64_t opaque[16];

  /// Starts fetching the description, so that the first copy does not wait for it.
  AICF_DEVICE void prefetch() const {
    asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory");
  }
};

/// How long L2 should keep what is loaded. Use kOnce only for data that no other cluster loads: the
/// GPU merges requests of different SMs for one line only if they are kNormal.
/// The values are sm_90's encodings of its cache policies.
enum class Reuse : uint64_t { kNormal = 0x1000000000000000, kOnce = 0x12F0000000000000 };

/// The blocks of a cluster that need the same tile. Each loads a part, and sends it to all of them.
struct Sharers {
  uint32_t count = 1;    // 1, 2 or 4
  uint32_t spacing = 1;  // between their ranks: 1, 2 or 4
};

/// Use it with the type of tile that it was made for.
struct TmaLoad {
  TensorMap map;
  uint32_t part_bits;       // the bits of a block's rank that say which part it loads
  uint32_t lines_per_rank;  // how far each step in those bits moves the part
  uint32_t first_sharers;   // the sharers of block 0, a bit each
  int batch_step;           // 0 if all batches share one matrix
  uint32_t bytes;           // that one load brings: sizeof(Tile), unless its lines are clipped
  Reuse reuse;

  /// One thread starts loading the tile whose first element is `origin`. What lies past the
  /// matrix's edge becomes zero, and counts toward the barrier too.
  template <class Tile>
  AICF_DEVICE void load(Tile& tile, Coordinate origin, Barrier& barrier) const {
    constexpr TileLayout kLayout = Tile::layout();
    const uint32_t start = shared_address(&tile) + first_line() * kLayout.swizzle_bytes();
    if (part_bits == 0) {
      for_each_panel<Tile>(origin, [&](int panel, Box box) {
        asm volatile(
            "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
            ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(
                start + panel * kLayout.panel_bytes()),
            "l"(&map), "r"(box.along), "r"(box.line), "r"(box.batch), "r"(barrier.address()),
            "l"(cache_policy())
            : "memory");
      });
      return;
    }
    const auto blocks = static_cast<uint16_t>(first_sharers << (rank_in_cluster() & ~part_bits));
    for_each_panel<Tile>(origin, [&](int panel, Box box) {
      asm volatile(
          "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
          ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(
              start + panel * kLayout.panel_bytes()),
          "l"(&map), "r"(box.along), "r"(box.line), "r"(box.batch), "r"(barrier.address()),
          "h"(blocks), "l"(cache_policy())
          : "memory");
    });
  }

 private:
  struct Box {
    int along;
    int line;
    int batch;
  };

  AICF_DEVICE int first_line() const { return (rank_in_cluster() & part_bits) * lines_per_rank; }

  template <class Tile, class Visitor>
  AICF_DEVICE void for_each_panel(Coordinate origin, Visitor&& visit) const {
    constexpr TileLayout kLayout = Tile::layout();
    const int along = kLayout.row_major() ? origin.column : origin.row;
    const int line = kLayout.row_major() ? origin.row : origin.column;
#pragma unroll
    for (int panel = 0; panel < kLayout.panels(); ++panel) {
      visit(panel, Box{along + panel * kLayout.swizzle_bytes() / kLayout.element_bytes,
                       line + first_line(), origin.batch * batch_step});
    }
  }

  AICF_DEVICE uint64_t cache_policy() const { return static_cast<uint64_t>(reuse); }
};

}  // namespace aicf::tile
