// How a problem is cut into jobs: a tile of one expert's rows, times a block of its weight's rows.
#pragma once

#include <aicf/tile/scheduler.hpp>

#include "problem.hpp"

namespace aicf::quantized {

struct Job {
  int expert;  // the count of experts for the rows past the last end, which get zeros
  int first_row;
  int rows;
  int first_column;  // of the output
};

/// Where a run of rows starts. Each expert has one, the leftover rows another, and one ends them.
struct RunStart {
  int row;
  int tile;
};

/// Which rows of the weight a block holds. Gated, a *unit* of them has gates and then their
/// partners.
struct Columns {
  int n;
  bool is_gated;

  /// The output's column that the block's row `local` counts toward, from the job's first.
  [[nodiscard]] AICF_HOST_DEVICE int column_of(unsigned local, unsigned unit) const {
    return static_cast<int>(is_gated ? local / unit * (unit / 2) + local % (unit / 2) : local);
  }
  /// The inverse. A gate's partner is half a unit further.
  [[nodiscard]] AICF_HOST_DEVICE int local_of(unsigned column, unsigned unit) const {
    return static_cast<int>(is_gated ? column / (unit / 2) * unit + column % (unit / 2) : column);
  }
  /// Rows past the edge repeat the last one.
  [[nodiscard]] AICF_HOST_DEVICE int weight_row(int first_column, unsigned local,
                                                unsigned unit) const {
    const int column = first_column + column_of(local, unit);
    return (column < n ? column : n - 1) + (is_gated && local % unit >= unit / 2 ? n : 0);
  }
};

struct Jobs {
  Jobs(const Problem& problem, int most_rows, int weight_rows)
      : ends(static_cast<const int32_t*>(problem.ends.data)),
        ends_stride(problem.ends.column_stride),
        m(static_cast<int>(problem.m())),
        experts(static_cast<int>(problem.experts())),
        tile_rows(most_rows),
        block_columns(problem.is_gated ? weight_rows / 2 : weight_rows),
        blocks(static_cast<int>(sdk::ceil_div(problem.n(), block_columns))),
        most_tiles(experts == 0 ? tiles_of(m) : m / tile_rows + std::min(experts + 1, m)) {}

  [[nodiscard]] AICF_HOST_DEVICE int table_bytes() const {
    return experts == 0 ? 0 : (experts + 2) * static_cast<int>(sizeof(RunStart));
  }

  /// For a run from 0 to `experts + 1`, whatever the ends hold.
  [[nodiscard]] AICF_HOST_DEVICE int first_row_of(int run) const {
    if (run == 0) return 0;
    const int end = run > experts ? m : ends[(run - 1) * ends_stride];
    return end < 0 ? 0 : end > m ? m : end;
  }

  [[nodiscard]] AICF_HOST_DEVICE int tiles_of(int rows) const {
    return rows <= 0 ? 0 : static_cast<int>(tile::quotient(rows + tile_rows - 1, tile_rows));
  }

  /// The table is not read if there are no experts.
  [[nodiscard]] AICF_HOST_DEVICE int count(const RunStart* table) const {
    return (experts == 0 ? most_tiles : table[experts + 1].tile) * blocks;
  }

  /// Neighbouring jobs share their weights, and an expert's tiles are about equally tall.
  [[nodiscard]] AICF_HOST_DEVICE Job at(int index, const RunStart* table) const {
    if (experts == 0 && most_tiles == 1) return {0, 0, m, index * block_columns};
    int run = 0;
    RunStart start{0, 0};
    int rows = m;
    if (experts != 0) {
      const auto tile = static_cast<int>(tile::quotient(index, blocks));
      for (int last = experts; run < last;) {
        const int middle = (run + last + 1) / 2;
        table[middle].tile <= tile ? run = middle : last = middle - 1;
      }
      start = table[run];
      rows = table[run + 1].row - start.row;
    }
    const int tiles = tiles_of(rows);
    if (tiles == 1) return {run, start.row, rows, (index - start.tile * blocks) * block_columns};
    const tile::Coordinate place =
        tile::BandOrder{}.tile(index - start.tile * blocks, tiles, blocks);
    const int even = static_cast<int>(tile::quotient(rows + tiles - 1, tiles) + 31) / 32 * 32;
    const int each = even < tile_rows ? even : tile_rows;
    const int left = rows - place.row * each;
    return {run, start.row + place.row * each, left < each ? left : each,
            place.column * block_columns};
  }

  [[nodiscard]] AICF_HOST_DEVICE bool has_weights(const Job& job) const {
    return job.expert < experts || experts == 0;
  }

  const int32_t* ends;
  int64_t ends_stride;
  int m;
  int experts;
  int tile_rows;      // 8, 16, or a multiple of 32
  int block_columns;  // of the output
  int blocks;         // across the output
  int most_tiles;     // whatever the ends are
};

}  // namespace aicf::quantized
