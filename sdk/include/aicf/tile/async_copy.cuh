// Loads of whole tiles without TMA, for sm_80 and later: all threads of a block copy 16 bytes at a
// time in the background. Tensors must meet the rules for TMA, and each line must be a whole number
// of 16 bytes long, or be padded to that with zeros.
#pragma once

#include <aicf/tile/global.cuh>
#include <aicf/tile/shared.cuh>

namespace aicf::tile {

/// All `Threads` threads start loading the tile whose first element is `origin`. What lies past the
/// matrix's edge becomes zero.
template <int Threads, class Tile>
AICF_DEVICE void copy_async(Tile& tile, const GlobalMatrix& matrix, Coordinate origin) {
  using Element = typename Tile::Element;
  constexpr TileLayout kLayout = Tile::layout();
  constexpr bool kByRows = kLayout.row_major();
  constexpr int kChunksPerLine = kLayout.line_bytes() / 16;
  constexpr int kLinesAtOnce = Threads / kChunksPerLine;
  static_assert(kLinesAtOnce % 8 == 0 && kLayout.lines() % kLinesAtOnce == 0,
                "the threads must cover the tile in whole groups of 8 lines");

  const int line = threadIdx.x / kChunksPerLine;
  const int along = threadIdx.x % kChunksPerLine * (16 / sizeof(Element));
  const int row = kByRows ? line : along;
  const int column = kByRows ? along : line;
  const int rows_left = matrix.rows - origin.row - row;
  const int columns_left = matrix.columns - origin.column - column;
  const bool chunk_inside = (kByRows ? columns_left : rows_left) > 0;
  const int lines_left = chunk_inside ? (kByRows ? rows_left : columns_left) : 0;

  const uint32_t target = shared_address(&tile) + kLayout.offset(row, column);
  const int64_t stride = kByRows ? matrix.row_stride : matrix.column_stride;
  const Element* source = matrix.address<Element>({0, 0, origin.batch}) +
                          ((kByRows ? origin.row : origin.column) + line) * stride +
                          ((kByRows ? origin.column : origin.row) + along);
  // The pointer moves inside the statement, or the compiler would keep every line's in registers.
#pragma unroll
  for (int step = 0; step < kLayout.lines(); step += kLinesAtOnce) {
    asm volatile(
        "{ .reg .pred zeros; setp.le.s32 zeros, %2, %3;"
        "cp.async.cg.shared.global.L2::128B [%1], [%0], 16, zeros;"
        "add.s64 %0, %0, %4; }"
        : "+l"(source)
        : "r"(target + step * kLayout.swizzle_bytes()), "r"(lines_left), "r"(step),
          "l"(stride * kLinesAtOnce * sizeof(Element))
        : "memory");
  }
}

/// Closes a group of copies, which may be empty.
AICF_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until the whole block's copies have landed, but for the newest `StillRunning` groups.
template <int StillRunning>
AICF_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillRunning) : "memory");
  __syncthreads();
}

}  // namespace aicf::tile
