// A warp's two strips of 16 weight rows, on their way from global memory to mma.sync.
#pragma once

#include <aicf/tile/async_copy.cuh>
#include <aicf/tile/mma.cuh>
#include <aicf/tile/threads.cuh>

#include "shapes.hpp"
#include "weights.cuh"

namespace aicf::quantized {

/// A *line* is what lies contiguous along K: a row, or in U4Tiles a strip.
struct WeightLines {
  explicit WeightLines(const Problem& problem)
      : data(static_cast<const char*>(problem.weight.data)),
        expert_stride(expert_bytes(problem)),
        bytes(problem.is_tiled ? sdk::U4Tiles(1, problem.k()).bytes()
                               : problem.k() * sdk::dtype_size(problem.weight.dtype)),
        stride(problem.is_tiled
                   ? bytes
                   : problem.weight.row_stride * sdk::dtype_size(problem.weight.dtype)) {}

  AICF_DEVICE const char* at(int expert, int line) const {
    return data + expert * expert_stride + line * stride;
  }

  const char* data;
  int64_t expert_stride;
  int64_t bytes;
  int64_t stride;
};

/// For weights in rows, of which a step takes 128 bytes.
template <class T, Form F>
class WarpWeights {
 public:
  static constexpr int kLineRows = 1;
  static constexpr int kStepBytes = 128;

  /// Each strip starts at its one of `rows`, and `present` of its rows exist.
  AICF_DEVICE WarpWeights(const WeightLines& lines, int expert, const int (&rows)[2],
                          const int (&present)[2], int first_step)
      : stride_(4 * lines.stride) {
    const int row = tile::lane_index() / 8;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      sources_[strip] = lines.at(expert, rows[strip] + row) + (first_step * kStepBytes + chunk());
      present_[strip] = present[strip] - row;
    }
  }

  /// Loads the next step, which has `columns` before the edge, and moves on by `steps`.
  AICF_DEVICE void start_loading(char* buffer, int columns, int steps) {
    const bool is_inside = chunk() / (F == Form::kHalf ? 2 : 1) < columns;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      const int present = is_inside ? present_[strip] : 0;
#pragma unroll
      for (int row = 0; row < 16; row += 4) {
        char* target = at(buffer, row % 8 + tile::lane_index() / 8, chunk());
        tile::copy_piece_async<16>(target + (16 * strip + row / 8 * 8) * kStepBytes,
                                   sources_[strip] + row / 4 * stride_, row < present);
      }
      sources_[strip] += steps * kStepBytes;
    }
  }

  /// The strip's 16 columns from `column`. In fp8, a lane has four neighbouring ones.
  AICF_DEVICE tile::mma::Fragment fragment(char* buffer, int strip, int column,
                                           const Pair<T> (& /*zeros*/)[2]) {
    const uint32_t lane = tile::lane_index();
    if (column % (F == Form::kHalf ? 16 : 32) == 0) {
      const int byte = column * (F == Form::kHalf ? 2 : 1) + lane / 16 * 16;
      loaded_[strip] = tile::mma::load_lines(at(buffer, lane % 16, byte) + 16 * strip * kStepBytes);
    }
    tile::mma::Fragment fragment = loaded_[strip];
#pragma unroll
    for (int i = 0; i < 4 && F == Form::kFp8; ++i) {
      const __half2 pair =
          widen_fp8(loaded_[strip].quarters[column / 16 % 2 * 2 + i % 2] >> 16 * (i / 2));
      fragment.quarters[i] = std::is_same_v<T, __half>
                                 ? same_bits<uint32_t>(pair)
                                 : tile::Format<T>::pack({__low2float(pair), __high2float(pair)});
    }
    return fragment;
  }

 private:
  static AICF_DEVICE int chunk() { return tile::lane_index() % 8 * 16; }
  static AICF_DEVICE char* at(char* buffer, int row, int byte) {
    return buffer + tile::TileLayout{32, kStepBytes, 1}.offset(row, byte);
  }

  int64_t stride_;  // of four rows
  const char* sources_[2];
  int present_[2];
  tile::mma::Fragment loaded_[2];
};

/// For U4Tiles. A step takes two tiles of each strip, and each lane reads back what it loaded.
template <class T>
class WarpWeights<T, Form::kU4> {
 public:
  static constexpr int kLineRows = sdk::U4Tiles::kRows;
  static constexpr int kStepBytes = 1024;

  AICF_DEVICE WarpWeights(const WeightLines& lines, int expert, const int (&rows)[2],
                          const int (& /*present*/)[2], int first_step) {
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      sources_[strip] = lines.at(expert, rows[strip] / unsigned{kLineRows}) +
                        (unsigned(first_step) * kStepBytes + 16 * tile::lane_index());
    }
  }

  AICF_DEVICE void start_loading(char* buffer, int columns, int steps) {
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      tile::copy_piece_async<16>(words_of(buffer, strip, 0), sources_[strip], true);
      tile::copy_piece_async<16>(words_of(buffer, strip, 1), sources_[strip] + 512, columns > 64);
      sources_[strip] += steps * kStepBytes;
    }
  }

  AICF_DEVICE tile::mma::Fragment fragment(char* buffer, int strip, int column,
                                           const Pair<T> (&zeros)[2]) {
    uint4& words = words_[strip];
    if (column % 64 == 0) words = *words_of(buffer, strip, column / 64);
    const uint32_t choices[] = {words.x, words.y, words.z, words.w};
    tile::mma::Fragment fragment;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment.quarters[i] =
          same_bits<uint32_t>(widen_u4<T>(choices[column / 16 % 4], i, zeros[i % 2]));
    }
    return fragment;
  }

 private:
  static AICF_DEVICE uint4* words_of(char* buffer, int strip, int which) {
    return reinterpret_cast<uint4*>(buffer) + tile::lane_index() + (2 * strip + which) * 32;
  }

  const char* sources_[2];
  uint4 words_[2];
};

}  // namespace aicf::quantized
