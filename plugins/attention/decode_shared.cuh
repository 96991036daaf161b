// What the parts of the decode kernel share.
#pragma once

#include <aicf/tile/overlap.cuh>
#include <aicf/tile/warp_accumulator.cuh>

#include "gather.cuh"
#include "partial.cuh"

namespace aicf::attention {

constexpr int kDecodeThreads = kDecodeWarps * tile::kWarpSize;

struct DecodeArguments {
  Jobs jobs;
  ScoreRule rule;
  Alignment aligned;
  int row_shift;
  engine::Divisor splits;
  int split_count;
  bool rotates;
  void* parts;  // for each block, a PartialRow for each row; null if no second kernel follows
  uint32_t early_blocks;  // how many, from the first, prefetch

  [[nodiscard]] AICF_DEVICE int rows() const { return jobs.tiling.heads * jobs.tiling.queries; }
  [[nodiscard]] AICF_DEVICE int row_warps() const { return 1 << row_shift; }
  [[nodiscard]] AICF_DEVICE int key_warps() const { return kDecodeWarps >> row_shift; }
};

template <class T, int D>
struct DecodeConfig {
  using Element = T;
  using CacheTile = tile::SharedTile<T, decode_keys(D), D>;
  using QTile = tile::SharedTile<T, 16 * kDecodeWarps, D>;
  using Scores = tile::WarpAccumulator<16, decode_step(D)>;
  using Sums = tile::WarpAccumulator<16, D>;
  using Part = PartialRow<D>;

  struct Stage {
    CacheTile k, v;
  };
  /// The queries pass through the last stage. In the end the warps' parts take the stages' place,
  /// and after them lie up to 32 merged rows.
  static constexpr size_t kSharedBytes =
      std::max(kDecodeStages * sizeof(Stage), (16 * kDecodeWarps + 32) * sizeof(Part));
  static_assert(sizeof(QTile) <= sizeof(Stage) && kSharedBytes <= 99 * 1024);
};

}  // namespace aicf::attention
