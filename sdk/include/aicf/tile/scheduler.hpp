// Which block computes which tile of the output, and when. A Schedule takes any tile order: a
// struct with `Coordinate tile(index, rows, columns)` that visits each tile of a grid once.
#pragma once

#include <aicf/tile/layout.hpp>

namespace aicf::tile {

/// value / divisor. A GPU has no integer division, and in floating point it takes a third as long
/// to get the answer. A block's first load waits for several of these in a row.
AICF_HOST_DEVICE uint32_t quotient(uint32_t value, uint32_t divisor) {
  constexpr uint32_t kExactBelow = 1 << 20;  // there, a few ulps are less than the added half
  if (value >= kExactBelow) [[unlikely]]
    return value / divisor;
  const float padded = static_cast<float>(value) + 0.5F;
#ifdef __CUDA_ARCH__
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(static_cast<float>(divisor)));
#else
  const float reciprocal = 1 / static_cast<float>(divisor);
#endif
  return static_cast<uint32_t>(padded * reciprocal);
}

/// Row after row.
struct RowOrder {
  AICF_HOST_DEVICE Coordinate tile(uint32_t index, uint32_t /*rows*/, uint32_t columns) const {
    const uint32_t row = quotient(index, columns);
    return {static_cast<int>(row), static_cast<int>(index - row * columns)};
  }
};

/// Column after column inside bands of `band_rows` rows, to the right and back in turn. The tiles
/// that run together then form a compact block, whose operands they share through L2.
struct BandOrder {
  uint32_t band_rows = 8;

  AICF_HOST_DEVICE Coordinate tile(uint32_t index, uint32_t rows, uint32_t columns) const {
    const uint32_t full_height = band_rows < rows ? band_rows : rows;
    const uint32_t band = quotient(index, full_height * columns);
    const uint32_t first_row = band * full_height;
    const uint32_t height = rows - first_row < full_height ? rows - first_row : full_height;
    const uint32_t inside = index - first_row * columns;
    const uint32_t step = quotient(inside, height);
    return {static_cast<int>(first_row + inside - step * height),
            static_cast<int>(band % 2 == 0 ? step : columns - 1 - step)};
  }
};

/// Rows by columns.
struct Extent {
  int rows = 1;
  int columns = 1;

  AICF_HOST_DEVICE constexpr int size() const { return rows * columns; }
};

/// Covers a batch of matrices with *jobs*. A job is one tile for each block of a cluster, side by
/// side. Tiles may reach past the matrix or lie wholly outside it: TMA clips them.
template <class TileOrder = BandOrder>
class Schedule {
 public:
  Schedule() = default;
  AICF_HOST_DEVICE constexpr Schedule(Extent matrix, int batches, Extent tile, Extent cluster = {},
                                      TileOrder order = {})
      : tile_(tile),
        cluster_(cluster),
        grid_{sdk::ceil_div(matrix.rows, tile.rows * cluster.rows),
              sdk::ceil_div(matrix.columns, tile.columns * cluster.columns)},
        jobs_(grid_.size() * batches),
        order_(order) {}

  /// Moves tiles that reach past the matrix back inside, as far as multiples of `step` allow. TMA
  /// fills with zeros more slowly than it loads. Some results are then written twice, so the kernel
  /// must not read the output.
  AICF_HOST_DEVICE constexpr void keep_inside(Extent matrix, Extent step) {
    last_ = {sdk::round_up(matrix.rows > tile_.rows ? matrix.rows - tile_.rows : 0, step.rows),
             sdk::round_up(matrix.columns > tile_.columns ? matrix.columns - tile_.columns : 0,
                           step.columns)};
  }

  AICF_HOST_DEVICE constexpr int jobs() const { return jobs_; }
  AICF_HOST_DEVICE constexpr int cluster_size() const { return cluster_.size(); }

  /// The first element of the tile that the cluster's block `rank` computes in a job.
  AICF_HOST_DEVICE Coordinate origin(uint32_t job, uint32_t rank = 0) const {
    const uint32_t per_batch = grid_.size();
    const uint32_t batch = quotient(job, per_batch);
    const Coordinate at = order_.tile(job - batch * per_batch, grid_.rows, grid_.columns);
    const auto across = static_cast<int>(quotient(rank, cluster_.rows));
    const int down = static_cast<int>(rank) - across * cluster_.rows;
    const int row = (at.row * cluster_.rows + down) * tile_.rows;
    const int column = (at.column * cluster_.columns + across) * tile_.columns;
    return {row < last_.row ? row : last_.row, column < last_.column ? column : last_.column,
            static_cast<int>(batch)};
  }

 private:
  Extent tile_;
  Extent cluster_;
  Extent grid_;
  Coordinate last_{0x7FFFFFFF, 0x7FFFFFFF};  // the furthest that a tile may start
  int jobs_ = 0;
  TileOrder order_;
};

}  // namespace aicf::tile
