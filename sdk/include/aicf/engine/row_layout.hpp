// How the row kernels divide their work.
#pragma once

#include <aicf/engine/loops.hpp>

namespace aicf::engine {

constexpr int kMaxThreads = 1024;    // in a block
constexpr int kMaxRowThreads = 512;  // but for a staged row that no cluster of those holds
constexpr int kVectorBytes = 16;
constexpr int kMaxRowParameters = 2;
constexpr int kReduceLoadsInFlight = 4;  // of a thread
constexpr int kHeldVectors = 4;          // of a row, in a thread's registers
constexpr int kMaxCluster = 16;
constexpr int kPackedThreads = 128;  // in a block
constexpr int kPackedSlots = 20;     // elements of a packed row, in a thread's registers

/// A staged thread's vectors in shared memory: the next row's, each parameter's, and one for the
/// parameters of its loose element.
AICF_HOST_DEVICE constexpr int staged_slots(int parameters) {
  return (1 + parameters) * kHeldVectors + 1;
}

/// The shared memory in which a LaneGroup combines: two barriers, and two boards with a float for
/// each warp and each block.
constexpr int kLaneScratchBytes = 512;

/// The same for a ColumnGroup, whose boards have a line of `columns` for each.
AICF_HOST_DEVICE constexpr int column_scratch_bytes(int columns, int lanes, int blocks) {
  const int lines = sdk::ceil_div(lanes, sdk::ceil_div(32, columns)) + blocks;
  return sdk::round_up(16 + 8 * columns * lines, 128);
}

/// What a row kernel is compiled for.
enum class RowKind {
  kDirect,   // rows of aligned vectors, loaded straight into registers
  kStaged,   // rows that start anywhere, but alike in input and output, through shared memory
  kPacked,   // short rows that lie back to back, moved as one flat array
  kGeneral,  // anything
  kColumn,   // neighbouring threads take neighbouring rows
};

/// A row as whole vectors, with loose elements before and after them:
///
///   │ head │ vector 0 │ vector 1 │ ... │ tail │
template <class Index, int Width>
struct RowFrame {
  Index head;
  Index vectors;
  Index loose;  // head and tail together

  /// The vectors are aligned, for a row that starts `misalignment` elements into one.
  static AICF_HOST_DEVICE constexpr RowFrame of(Index length, int misalignment) {
    const Index head = (Width - misalignment) % Width;
    if (head >= length) return all_loose(length);
    const Index vectors = (length - head) / Width;
    return {head, vectors, length - vectors * Width};
  }

  static AICF_HOST_DEVICE constexpr RowFrame all_loose(Index length) { return {length, 0, length}; }

  [[nodiscard]] AICF_HOST_DEVICE constexpr Index start_of_vector(Index vector) const {
    return head + vector * Width;
  }
  [[nodiscard]] AICF_HOST_DEVICE constexpr Index position_of_loose(Index element) const {
    return element < head ? element : element + vectors * Width;
  }
};

/// For ops that write a row for each row that they read. Operand 0 is the input, and 1 the output.
struct RowLayout {
  int length;
  int blocks_per_row;
  // In shared memory: a thread's vectors in kGeneral, and a block's elements of each row in
  // kColumn. Any others are read again in each pass.
  int kept;
  int scratch_bytes;       // of shared memory before those, for the group
  bool frames_by_address;  // else vectors start at element 0, whatever the row's address
  bool prefetches_rows;    // held rows: the grid is one wave, which may start early
  bool copies_vectors;     // kColumn: neighbouring rows make aligned vectors in the input
  int packed_rows;         // kPacked: that a block takes
  int groups;              // kStaged: in the grid. Each takes every row that is so many further on,
  int64_t group_step;      // and so many elements, which leaves its frame the same.
  Offsets<2> stride;
  Loops<2> rows;
};

/// One pass of a reduction. It divides the axis into `splits`, and writes a result for each.
/// Operand 0 is the input, and 1 the output.
struct ReduceLayout {
  int64_t length;
  int64_t stride;
  Divisor splits;
  int64_t split_stride;  // in the output
  /// When neighbouring results are reduced together: how many there are, and their strides.
  int64_t columns;
  Offsets<2> column_stride;
  Divisor column_blocks;
  Loops<2> outer;
};

}  // namespace aicf::engine
