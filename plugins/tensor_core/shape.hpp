// What the host needs to know of a compiled kernel, and what it may choose at each launch.
#pragma once

#include <aicf/tile/scheduler.hpp>

namespace aicf::tensor_core {

enum class Inputs { kHalf, kTf32, kFp8 };

enum class Strategy {
  kCooperative,  // persistent blocks, whose warpgroups share each tile
  kPingPong,     // persistent blocks, whose two warpgroups take whole tiles in turn
  kWave,         // one large tile a block, or a cluster that splits K
  kSplit,        // the same for thin tiles, which all threads of the cluster add up
  kMmaSync       // one tile a block, with the instructions of sm_80
};

AICF_HOST_DEVICE constexpr int element_bytes(Inputs inputs) {
  return inputs == Inputs::kTf32 ? 4 : inputs == Inputs::kHalf ? 2 : 1;
}

constexpr int kMostSplits = 4;
constexpr int kMostNarrowing = 24;

struct Tactic {
  tile::Extent sharers;       // neighbouring tiles whose blocks share loads by multicast
  int splits = 1;             // parts of K that a cluster adds up through shared memory
  int groups = 1;             // parts of K that are added up through the workspace
  int blocks_per_sm = 1;      // two have half the shared memory each
  bool stream_k = false;      // idle clusters help with the last wave
  int narrowing = 0;          // columns that a wave kernel leaves off its tiles, a multiple of 8
  bool relays = false;        // the last group's blocks add up the groups, and not a second kernel
  int resident_clusters = 1;  // that fit on the GPU at once: a guess, until the kernel is loaded

  [[nodiscard]] constexpr int cluster_size() const { return sharers.size() * splits; }
  [[nodiscard]] constexpr bool needs_add_groups() const { return groups > 1 && !relays; }
};

struct Shape {
  Strategy strategy;
  int rows;  // of a tile of the product
  int columns;
  int warpgroups;  // that multiply
  int depth = 64;  // of a stage, in elements along K
  Inputs inputs = Inputs::kHalf;
  /// It takes the transposed product, so that the width of a tile fits the output's rows.
  bool transposed = false;

  /// Only 16-bit factors can be contiguous across K, and only in whole 128-byte lines.
  AICF_HOST_DEVICE constexpr bool takes_column_major_a() const { return inputs == Inputs::kHalf; }
  AICF_HOST_DEVICE constexpr bool takes_row_major_b() const {
    return inputs == Inputs::kHalf && columns >= 64;
  }
  AICF_HOST_DEVICE constexpr bool can_stream_k() const { return !can_split_k() && warpgroups == 2; }
  AICF_HOST_DEVICE constexpr bool can_split_k() const {
    return strategy == Strategy::kWave || strategy == Strategy::kSplit;
  }

  /// Of b, in a stage. Each sharer loads whole groups of 8 lines, and lines across K are 64 long.
  [[nodiscard]] constexpr int loaded_columns(const Tactic& tactic, tile::Order b_order) const {
    return sdk::round_up(columns - tactic.narrowing,
                         b_order == tile::Order::kColumnMajor ? 8 * tactic.sharers.rows : 64);
  }
  /// Only a wave kernel cuts its stages down to what it loads.
  [[nodiscard]] constexpr int stage_bytes(const Tactic& tactic, tile::Order b_order) const {
    const int widest = takes_row_major_b() ? sdk::round_up(columns, 64) : columns;
    return (rows + (strategy == Strategy::kWave ? loaded_columns(tactic, b_order) : widest)) *
           depth * element_bytes(inputs);
  }
};

/// A Shape as a type, which is what a kernel is compiled for.
template <Strategy TheStrategy, int Rows, int Columns, int Warpgroups, int Depth = 64,
          Inputs TheInputs = Inputs::kHalf>
struct Config {
  static constexpr Strategy kStrategy = TheStrategy;
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kWarpgroups = Warpgroups;
  static constexpr int kDepth = Depth;
  static constexpr Inputs kInputs = TheInputs;
  static AICF_HOST_DEVICE constexpr Shape shape() {
    return {TheStrategy, Rows, Columns, Warpgroups, Depth, TheInputs};
  }
};

/// In a wave kernel that splits K, which block adds up a warp's sums. The other blocks' sums come
/// to neighbouring slots of its inbox.
struct Ownership {
  uint32_t owner;
  uint32_t first_slot;

  static AICF_HOST_DEVICE Ownership of(uint32_t warp, uint32_t warps, uint32_t splits) {
    const uint32_t owner = warp * splits / warps;
    return {owner, (warp - first_warp(owner, warps, splits)) * (splits - 1)};
  }
  static AICF_HOST_DEVICE uint32_t first_warp(uint32_t owner, uint32_t warps, uint32_t splits) {
    return tile::quotient(owner * warps + splits - 1, splits);
  }
  static constexpr int slots(int warps, int splits) {
    return sdk::ceil_div(warps, splits) * (splits - 1);
  }
};

}  // namespace aicf::tensor_core
