// How the row kernels divide their work.
#pragma once

#include <aicf/engine/loops.hpp>

namespace aicf::engine {

constexpr int kMaxThreads = 1024;  // in a block
constexpr int kVectorBytes = 16;
constexpr int kMaxRowParameters = 2;
constexpr int kReduceLoadsInFlight = 4;  // of a thread

/// The shared memory in which a LaneGroup combines: two barriers, and two floats for each warp of
/// the cluster.
AICF_HOST_DEVICE constexpr int group_scratch_bytes(int threads_in_block, int blocks) {
  return sdk::round_up(16 + 8 * sdk::ceil_div(threads_in_block, 32) * blocks, 128);
}

/// Which parts of a RowFrame a row kernel is compiled for.
enum class RowKind {
  kAligned,  // vectors alone, all aligned in every operand and all kept in shared memory
  kOdd,      // as kAligned, but rows start anywhere, at the same place in input and output
  kGeneral,  // anything
  kColumn,   // loose elements alone; neighbouring threads take neighbouring rows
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

  /// Leaves the first and last vectors loose, so that the others have a whole vector on each side.
  [[nodiscard]] AICF_HOST_DEVICE constexpr RowFrame with_margins() const {
    if (vectors <= 2) return all_loose(loose + vectors * Width);
    return {head + Width, vectors - 2, loose + 2 * Width};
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
  int kept_vectors;        // of a thread, in shared memory; it reads any others again in each pass
  int scratch_vectors;     // of shared memory before those, for the group
  bool frames_by_address;  // else vectors start at element 0, whatever the row's address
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
