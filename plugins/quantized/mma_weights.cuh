// A warp's two strips of 16 weight rows, on their way from global memory to shared memory.
#pragma once

#include <aicf/tile/async_copy.cuh>

#include "shapes.hpp"
#include "strip.cuh"

namespace aicf::quantized {

/// A *line* is what lies contiguous along K: a row, or in U4Tiles a strip.
struct WeightLines {
  explicit WeightLines(const Problem& problem)
      : data{static_cast<const char*>(problem.weight.data),
             static_cast<const char*>(problem.second.weight.data),
             static_cast<const char*>(problem.third.weight.data)},
        starts(problem.part_starts()),
        expert_stride(expert_bytes(problem)),
        bytes(problem.is_tiled ? sdk::U4Tiles(1, problem.k()).bytes()
                               : problem.k() * sdk::dtype_size(problem.weight.dtype)),
        stride(problem.is_tiled
                   ? bytes
                   : problem.weight.row_stride * sdk::dtype_size(problem.weight.dtype)) {}

  /// The line that has a row, if each has `LineRows`.
  template <unsigned LineRows>
  AICF_DEVICE const char* at(int expert, int row) const {
    const int part = starts.part_of(row);
    return data[part] + expert * expert_stride + (row - starts.of(part)) / LineRows * stride;
  }

  const char* data[kMostParts];
  PartStarts starts;
  int64_t expert_stride;
  int64_t bytes;
  int64_t stride;
};

/// For weights in rows, of which a step takes 128 bytes.
template <class T, Form F>
class WarpWeights {
 public:
  using Reader = StripReader<T, F, 2>;
  static constexpr int kLineRows = 1;
  static constexpr int kStepBytes = 128;

  /// Each strip starts at its one of `rows`, and `present` of its rows exist.
  AICF_DEVICE WarpWeights(const WeightLines& lines, int expert, const int (&rows)[2],
                          const int (&present)[2], int first_step)
      : stride_(4 * lines.stride) {
    const int row = tile::lane_index() / 8;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      sources_[strip] = lines.at<kLineRows>(expert, rows[strip]) + row * lines.stride +
                        (first_step * kStepBytes + chunk());
      present_[strip] = present[strip] - row;
    }
  }

  /// Loads the next step, which has `columns` before the edge, if any, and moves on by `steps`.
  AICF_DEVICE void start_loading(const Reader& reader, int stage, int columns, int steps) {
    const bool is_inside = chunk() / (F == Form::kHalf ? 2 : 1) < columns;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      const int present = is_inside ? present_[strip] : 0;
#pragma unroll
      for (int row = 0; row < 16; row += 4) {
        char* target = in_lines(reader.lines() + stage, row % 8 + tile::lane_index() / 8, chunk());
        if (columns > 0)
          tile::copy_piece_async<16>(target + (16 * strip + row / 8 * 8) * kStepBytes,
                                     sources_[strip] + row / 4 * stride_, row < present);
      }
      sources_[strip] += steps * kStepBytes;
    }
  }

 private:
  static AICF_DEVICE int chunk() { return tile::lane_index() % 8 * 16; }

  int64_t stride_;  // of four rows
  const char* sources_[2];
  int present_[2];
};

/// For U4Tiles. A step takes two tiles of each strip, and each lane reads back what it loaded.
template <class T>
class WarpWeights<T, Form::kU4> {
 public:
  using Reader = StripReader<T, Form::kU4, 2>;
  static constexpr int kLineRows = sdk::U4Tiles::kRows;
  static constexpr int kStepBytes = 1024;

  AICF_DEVICE WarpWeights(const WeightLines& lines, int expert, const int (&rows)[2],
                          const int (& /*present*/)[2], int first_step) {
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      sources_[strip] = lines.at<kLineRows>(expert, rows[strip]) +
                        (unsigned(first_step) * kStepBytes + 16 * tile::lane_index());
    }
  }

  AICF_DEVICE void start_loading(const Reader& reader, int stage, int columns, int steps) {
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        // A tile past the edge meets zeros, and any codes will do for that.
        if (columns <= 64 * half) continue;
        tile::copy_piece_async<16>(reader.own_words(half) + stage + strip * kStepBytes,
                                   sources_[strip] + 512 * half, true);
      }
      sources_[strip] += steps * kStepBytes;
    }
  }

 private:
  const char* sources_[2];
};

}  // namespace aicf::quantized
