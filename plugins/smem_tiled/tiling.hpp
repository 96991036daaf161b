// How a block's tile of the output is divided among its threads, and which tile a block takes.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::smem_tiled {

/// A block multiplies Rows × Depth by Depth × Columns in each step. A thread's outputs are 4 × 4
/// patches, a warp's width apart, so that a warp reads shared memory in whole, adjacent vectors.
template <int Rows, int Columns, int Depth, int ThreadRows, int ThreadColumns, int BlocksPerSm,
          int LanesDown = 8>
struct Tiling {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = Depth;
  static constexpr int kThreadRows = ThreadRows;
  static constexpr int kThreadColumns = ThreadColumns;
  static constexpr int kBlocksPerSm = BlocksPerSm;
  static constexpr int kThreads = Rows / ThreadRows * (Columns / ThreadColumns);

  static constexpr int kLanesDown = LanesDown;
  static constexpr int kLanesAcross = 32 / kLanesDown;
  static constexpr int kWarpsAcross = Columns / (kLanesAcross * ThreadColumns);
  static_assert(ThreadRows % 4 == 0 && ThreadColumns % 4 == 0, "a thread holds 4 × 4 patches");
  static_assert(Rows % (kLanesDown * ThreadRows) == 0 &&
                    Columns % (kLanesAcross * ThreadColumns) == 0,
                "the warps must cover the tile exactly");

  /// The row in the tile of a thread's `i`th row of outputs.
  static AICF_HOST_DEVICE constexpr int row_of(unsigned thread, int i) {
    const int lane = thread % 32 / (2 * kLanesAcross) * 2 + thread % 2;
    return thread / 32 / kWarpsAcross * kLanesDown * ThreadRows + (i / 4 * kLanesDown + lane) * 4 +
           i % 4;
  }

  static AICF_HOST_DEVICE constexpr int column_of(unsigned thread, int j) {
    const int lane = thread / 2 % kLanesAcross;
    return thread / 32 % kWarpsAcross * kLanesAcross * ThreadColumns +
           (j / 4 * kLanesAcross + lane) * 4 + j % 4;
  }
};

// kEfficiency is the share of an SM's f32 peak that a tiling reaches on an H100 when the SM is
// full.

/// Reads the least shared memory for each product.
struct LargeTiling : Tiling<128, 128, 8, 8, 16, 2> {
  static constexpr double kEfficiency = 0.79;
};

/// For problems that have too few large tiles to fill the GPU.
struct SmallTiling : Tiling<64, 64, 16, 8, 4, 4, 4> {
  static constexpr double kEfficiency = 0.6;
};

/// Leaves registers for loads of single elements.
struct StridedTiling : Tiling<128, 128, 8, 8, 8, 2> {
  static constexpr double kEfficiency = 0.63;
};

struct TilePlace {
  int64_t batch;
  int64_t down;
  int64_t across;
};

/// Blocks go down bands of a few tiles, so that those that run together share their inputs in L2.
AICF_HOST_DEVICE constexpr TilePlace place_of(uint32_t block, uint32_t tiles_down,
                                              uint32_t tiles_across) {
  constexpr uint32_t kBand = 16;
  const uint32_t tile = block % (tiles_down * tiles_across);
  const uint32_t top = tile / tiles_across / kBand * kBand;
  const uint32_t height = tiles_down - top < kBand ? tiles_down - top : kBand;
  const uint32_t in_band = tile - top * tiles_across;
  return {block / (tiles_down * tiles_across), top + in_band % height, in_band / height};
}

}  // namespace aicf::smem_tiled
