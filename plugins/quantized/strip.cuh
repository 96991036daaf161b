// Both factors of mma.sync, from shared memory. A *strip* is 16 rows of a weight.
#pragma once

#include <aicf/tile/mma.cuh>
#include <aicf/tile/threads.cuh>

#include "weights.cuh"

namespace aicf::quantized {

/// Where a byte of some lines of 128 bytes lies, as TMA swizzles them.
AICF_DEVICE char* in_lines(char* lines, int line, int byte) {
  return lines + tile::TileLayout{32, 128, 1}.offset(line, byte);
}

/// Reads a strip from left to right. Its lines are its rows, or in U4Tiles four to a tile.
template <class T, Form F>
class StripReader {
 public:
  /// The 16 columns from `column`, which is a constant. In fp8, a lane has four neighbouring ones.
  AICF_DEVICE tile::mma::Fragment fragment(char* lines, int column, const Pair<T> (&zeros)[2]) {
    const uint32_t lane = tile::lane_index();
    if (F == Form::kU4 && column % 64 == 0) {
      const uint4 words = *reinterpret_cast<uint4*>(own_words(lines, column / 64));
      loaded_ = {words.x, words.y, words.z, words.w};
    } else if (F != Form::kU4 && column % (F == Form::kHalf ? 16 : 32) == 0) {
      const int byte = column * (F == Form::kHalf ? 2 : 1) + lane / 16 * 16;
      loaded_ = tile::mma::load_lines(in_lines(lines, lane % 16, byte));
    }
    tile::mma::Fragment fragment = loaded_;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (F == Form::kU4) {
        fragment.quarters[i] =
            same_bits<uint32_t>(widen_u4<T>(loaded_.quarters[column / 16 % 4], i, zeros[i % 2]));
      } else if constexpr (F == Form::kFp8) {
        const __half2 pair =
            widen_fp8(loaded_.quarters[column / 16 % 2 * 2 + i % 2] >> 16 * (i / 2));
        fragment.quarters[i] = std::is_same_v<T, __half>
                                   ? same_bits<uint32_t>(pair)
                                   : tile::Format<T>::pack({__low2float(pair), __high2float(pair)});
      }
    }
    return fragment;
  }

  /// This lane's 16 bytes of a tile of U4Tiles.
  static AICF_DEVICE char* own_words(char* lines, int tile) {
    const uint32_t lane = tile::lane_index();
    return in_lines(lines, tile % 2 * 4 + lane / 8, lane % 8 * 16) + tile / 2 * 1024;
  }

 private:
  tile::mma::Fragment loaded_;
};

/// Where this lane reads eight rows of a from `first_row`. Rows past the last repeat it.
template <Form F>
AICF_DEVICE int offset_in_rows(int first_row, int rows, int pitch) {
  const int lane = tile::lane_index();
  return F == Form::kFp8 ? min(first_row + lane / 4, rows - 1) * pitch + lane % 4 * 8
                         : min(first_row + lane % 8, rows - 1) * pitch + lane / 8 * 16;
}

/// Two instructions' right factors, for the 32 columns there.
template <Form F>
AICF_DEVICE tile::mma::Fragment load_rows(const char* own) {
  if constexpr (F != Form::kFp8) return tile::mma::load_lines(own);
  const auto* quads = reinterpret_cast<const uint2*>(own);
  return {quads[0].x, quads[0].y, quads[4].x, quads[4].y};
}

/// A zero in both halves of a pair, as widen_u4 takes it. Only the low byte of `word` counts.
template <class T>
AICF_DEVICE Pair<T> based_zero(uint32_t word) {
  return same_bits<Pair<T>>(__byte_perm(word, kCodeBase<T>, 0x5050));
}

}  // namespace aicf::quantized
