// How a GEMM's output is cut into blocks, and what each thread needs to compute one.
#pragma once

#include <aicf/sdk/portable.hpp>
#include <algorithm>

#include "kernels.hpp"

namespace aicf::cpu {

/// The depth of a panel is at most this.
constexpr int64_t kPanelDepth = 256;

struct GemmSizes {
  int64_t batches, m, n, k;
};

template <class T>
class Blocking {
 public:
  /// One cache line. Rows that are padded by it do not all fall in the same cache sets.
  static constexpr int64_t kPadding = 64 / sizeof(T);
  /// A block's panels of b then fill 256 KiB, and stay in the second-level cache.
  static constexpr int64_t kMostColumns = 1024 / sizeof(T);

  int64_t rows = 0;  // of a block: whole tiles, as are its columns
  int64_t columns = 0;
  int64_t down = 0;  // how many blocks
  int64_t across = 0;
  int64_t depth = 0;  // of the deepest panel
  int workers = 1;

  Blocking(const GemmSizes& gemm, const Loops<T>& loops, int threads,
           int64_t most_columns = kMostColumns)
      : depth(std::min(gemm.k, kPanelDepth)), gemm_(gemm), loops_(loops) {
    const double products = static_cast<double>(gemm.batches * gemm.n) *
                            static_cast<double>(std::max(gemm.m, 2 * loops.tile_rows)) *
                            static_cast<double>(gemm.k + 16);
    workers = static_cast<int>(std::clamp<double>(products / kProductsPerWorker, 1, threads));
    cut(sdk::ceil_div(gemm.m, kMostRows), sdk::ceil_div(gemm.n, most_columns));
    while ((!is_balanced() || bytes() > kMostBytes) && shrink()) {
    }
    workers = static_cast<int>(std::min<int64_t>(workers, blocks()));
  }

  [[nodiscard]] int64_t blocks() const { return gemm_.batches * down * across; }

  // One worker's buffers, in elements.
  [[nodiscard]] int64_t sums_size() const { return rows * (columns + kPadding); }
  [[nodiscard]] int64_t b_size() const { return depth * columns; }
  [[nodiscard]] int64_t a_size() const { return (rows + kPadding) * (depth + kPadding); }
  [[nodiscard]] int64_t worker_size() const {
    return sdk::round_up(sums_size() + b_size() + a_size(), 2 * kPadding);
  }
  [[nodiscard]] uint64_t bytes() const { return workers * worker_size() * sizeof(T); }

 private:
  static constexpr int64_t kMostRows = 528;
  /// These take a few times as long as waking a thread does.
  static constexpr double kProductsPerWorker = 1 << 21;
  static constexpr uint64_t kMostBytes = uint64_t{32} << 20;

  void cut(int64_t row_parts, int64_t column_parts) {
    rows = sdk::round_up(sdk::ceil_div(gemm_.m, row_parts), loops_.tile_rows);
    columns = sdk::round_up(sdk::ceil_div(gemm_.n, column_parts), loops_.tile_columns);
    down = sdk::ceil_div(gemm_.m, rows);
    across = sdk::ceil_div(gemm_.n, columns);
  }

  /// Whether few workers idle while the last blocks are computed.
  [[nodiscard]] bool is_balanced() const {
    return 8 * blocks() >= 7 * sdk::round_up(blocks(), workers);
  }

  /// Cuts the longer side into more parts, if either side has more than one tile.
  bool shrink() {
    const bool can_cut_rows = rows > loops_.tile_rows;
    if (columns > loops_.tile_columns && (columns > rows || !can_cut_rows)) {
      cut(down, sdk::ceil_div(gemm_.n, columns - loops_.tile_columns));
    } else if (can_cut_rows) {
      cut(sdk::ceil_div(gemm_.m, rows - loops_.tile_rows), across);
    } else {
      return false;
    }
    return true;
  }

  GemmSizes gemm_;
  const Loops<T>& loops_;
};

}  // namespace aicf::cpu
