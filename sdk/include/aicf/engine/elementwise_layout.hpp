// How the elementwise kernels divide their work: sizes, and maps from a thread to its elements.
#pragma once

#include <aicf/engine/loops.hpp>

namespace aicf::engine {

/// What follows from the sizes of the output's and the inputs' elements.
struct ElementwiseConfig {
  int width;  // elements in a vector: 16 bytes of the wider type
  // What a thread loads from each input: just enough to cover the latency and the index arithmetic.
  int dense_vectors;
  int run_vectors;
  int tile_side;  // elements, for lines of 256 bytes as far as shared memory allows
  int tile_threads;

  AICF_HOST_DEVICE constexpr ElementwiseConfig(int out_size, int in_size, int inputs)
      : width(16 / (out_size > in_size ? out_size : in_size)),
        dense_vectors(16 / (width * (out_size < in_size ? out_size : in_size))),
        run_vectors(dense_vectors > 2 ? dense_vectors : 2),
        tile_side(width >= 8 && inputs <= 2 ? 128 : 64),
        tile_threads(4 * tile_side) {}
};

/// How an input's vectors are read, away from the ends of a run.
enum class RunAccess {
  kAligned,
  kShifted,  // as the two aligned vectors around each
  kRepeated,
};

/// Runs along the output's innermost loop. The threads along x take one segment of a run, and each
/// y takes another run.
template <int Operands>
struct RunLayout {
  /// Offsets from a thread's first vector.
  struct Range {
    int first;
    int last;
    [[nodiscard]] AICF_HOST_DEVICE bool holds(int at) const { return at >= first && at <= last; }
  };

  int64_t length;
  Offsets<Operands> stride;
  RunAccess access[Operands - 1];
  /// Vectors that reach into so many elements at either end are edges: masked, and moved an element
  /// at a time. With other strides than 0 and 1, all are.
  int64_t margin;
  Divisor segments;  // in a run
  Loops<Operands> runs;

  /// Where vectors that are no edges may start, among `count` elements from `first` on.
  [[nodiscard]] AICF_HOST_DEVICE Range inner_vectors(int64_t first, int count, int width) const {
    const int64_t last = length - margin - width - first;
    return {first < margin ? static_cast<int>(margin - first) : 0,
            last < 0 ? -1 : static_cast<int>(last < count ? last : count)};
  }
};

/// Square tiles of a plane whose lines are dense in the output, and whose columns are dense in the
/// inputs that are `transposed`. For such an input, lines and columns are swapped here.
template <int Operands>
struct PlaneLayout {
  int64_t lines;
  int64_t columns;
  Offsets<Operands> line_stride;
  Offsets<Operands> column_stride;
  bool transposed[Operands];
  bool stores_vectors;  // the output's lines are whole aligned vectors
  Divisor tiles_across;
  Divisor tiles_down;
  Loops<Operands> planes;
};

/// Where vector `vector` of line `line` lies in a shared tile, in vectors. Lines that are a vector
/// apart are read together, so the swizzle puts them in different banks.
AICF_HOST_DEVICE constexpr int swizzled_vector(int line, int vector, int side, int width) {
  return line * (side / width) + (vector ^ (line / width));
}

}  // namespace aicf::engine
