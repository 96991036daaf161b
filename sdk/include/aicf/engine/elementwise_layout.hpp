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
        dense_vectors(sdk::ceil_div(8, width * in_size)),
        run_vectors(out_size < in_size ? 2 : 16 / (width * in_size)),
        tile_side(width >= 8 && inputs <= 2 ? 128 : 64),
        tile_threads(4 * tile_side) {}
};

/// Runs along the output's innermost loop. A group of lanes takes one segment of a run.
template <int Operands>
struct RunLayout {
  int64_t length;
  Offsets<Operands> stride;
  int lane_bits;     // a group has 2^lane_bits lanes
  Divisor segments;  // in a run
  Loops<Operands> runs;

  struct Place {
    int64_t run;
    int64_t first_vector;  // the thread's next ones follow at steps of lanes()
  };

  [[nodiscard]] AICF_HOST_DEVICE int lanes() const { return 1 << lane_bits; }

  [[nodiscard]] AICF_HOST_DEVICE Place place_of(int64_t thread, int vectors_per_thread) const {
    const auto [run, segment] = segments.divide(thread >> lane_bits);
    return {run, (segment * vectors_per_thread << lane_bits) + (thread & (lanes() - 1))};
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
