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

/// Which line of a tile this thread names in `gather_async`. Each warp takes a run of lines.
template <int Threads, class Tile>
AICF_DEVICE int line_to_gather() {
  constexpr int kLines = Tile::layout().lines() / (Threads / kWarpSize);
  static_assert(kLines <= kWarpSize && kWarpSize % kLines == 0,
                "a warp gathers 32 lines, or a power of two fewer");
  return threadIdx.x / kWarpSize * kLines + threadIdx.x % kLines;
}

/// All `Threads` threads start loading a tile whose lines lie anywhere, as in a paged cache. Each
/// gives the address of its `line_to_gather`, or null for zeros. Past `length` elements a line is
/// zero too.
template <int Threads, class Tile>
AICF_DEVICE void gather_async(Tile& tile, const typename Tile::Element* line, int length) {
  constexpr TileLayout kLayout = Tile::layout();
  constexpr int kLines = kLayout.lines() / (Threads / kWarpSize);
  constexpr int kChunksPerLine = kLayout.line_bytes() / 16;
  static_assert(kWarpSize % kChunksPerLine == 0, "a line has 16, 32, ... or 512 bytes");
  const int along = threadIdx.x % kChunksPerLine * (16 / kLayout.element_bytes);
#pragma unroll
  for (int step = 0; step < kLines; step += kWarpSize / kChunksPerLine) {
    const int owner = step + threadIdx.x % kWarpSize / kChunksPerLine;
    const int index = threadIdx.x / kWarpSize * kLines + owner;
    const uint64_t start = __shfl_sync(~0U, reinterpret_cast<uint64_t>(line), owner);
    const uint32_t offset =
        kLayout.row_major() ? kLayout.offset(index, along) : kLayout.offset(along, index);
    asm volatile(
        "{ .reg .pred zeros; setp.ne.u32 zeros, %2, 0;"
        "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zeros; }" ::"r"(shared_address(&tile) +
                                                                            offset),
        "l"(start + along * kLayout.element_bytes), "r"(uint32_t{start == 0 || along >= length})
        : "memory");
  }
}

/// How many consecutive lines of a tile each thread helps to load in `copy_run_async`.
template <int Threads, class Tile>
constexpr int kRunLength = Tile::layout().bytes() / 16 / Threads;

template <int Threads, class Tile>
AICF_DEVICE int first_line_of_run() {
  return threadIdx.x / (Tile::layout().line_bytes() / 16) * kRunLength<Threads, Tile>;
}

/// Like `gather_async` in a third of the instructions, where each run of lines is evenly spaced.
/// `start` is the address of this thread's `first_line_of_run`. Bit i of `live` says whether the
/// run's line i is loaded, or zero.
template <int Threads, class Tile>
AICF_DEVICE void copy_run_async(Tile& tile, const typename Tile::Element* start, int64_t stride,
                                uint32_t live, int length) {
  constexpr TileLayout kLayout = Tile::layout();
  static_assert(kLayout.row_major() && kLayout.swizzle_bytes() == 128,
                "the tile is row-major, with rows of 128 bytes or more");
  const int along = threadIdx.x % (kLayout.line_bytes() / 16) * (16 / kLayout.element_bytes);
  const uint32_t first =
      shared_address(&tile) + kLayout.offset(first_line_of_run<Threads, Tile>(), along);
  const uint32_t dead = along < length ? ~live : ~0U;
  start += along;
#pragma unroll
  for (int line = 0; line < kRunLength<Threads, Tile>; ++line) {
    asm volatile(
        "{ .reg .pred zeros; setp.ne.u32 zeros, %2, 0;"
        "cp.async.cg.shared.global.L2::128B [%1], [%0], 16, zeros;"
        "add.s64 %0, %0, %3; }"
        : "+l"(start)
        : "r"((first ^ line % 8 * 16) + line * 128), "r"(dead & 1U << line),
          "l"(stride * kLayout.element_bytes)
        : "memory");
  }
}

/// One thread starts loading 4 or 16 aligned bytes, or zeros. The source of zeros may be anything.
template <int Bytes>
AICF_DEVICE void copy_piece_async(void* target, const void* source, bool is_live) {
  static_assert(Bytes == 4 || Bytes == 16, "a piece has 4 or 16 bytes");
#define AICF_COPY_PIECE(level, bytes)                                                           \
  asm volatile("{ .reg .pred zeros; setp.eq.u32 zeros, %2, 0; cp.async." #level                 \
               ".shared.global [%0], [%1], " #bytes ", zeros; }" ::"r"(shared_address(target)), \
               "l"(source), "r"(uint32_t{is_live})                                              \
               : "memory")
  if constexpr (Bytes == 4) {
    AICF_COPY_PIECE(ca, 4);
  } else {
    AICF_COPY_PIECE(cg, 16);
  }
#undef AICF_COPY_PIECE
}

/// Closes a group of copies, which may be empty.
AICF_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until this thread's copies have landed, but for the newest `StillRunning` groups.
template <int StillRunning>
AICF_DEVICE void wait_for_own_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillRunning) : "memory");
}

/// The same for the whole block's copies.
template <int StillRunning>
AICF_DEVICE void wait_for_copies() {
  wait_for_own_copies<StillRunning>();
  __syncthreads();
}

}  // namespace aicf::tile
