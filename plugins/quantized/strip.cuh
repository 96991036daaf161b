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

/// The same address of shared memory, which the compiler must now keep in a register. It would
/// otherwise work it out anew in each step of a loop.
AICF_DEVICE char* kept(const char* address) {
  return static_cast<char*>(__cvta_shared_to_generic(
      __shfl_sync(~0U, tile::shared_address(address), tile::lane_index())));
}

/// Reads strips from left to right. A strip's lines are its rows, or in U4Tiles four to a tile.
template <class T, Form F, int Strips = 1>
class StripReader {
 public:
  AICF_DEVICE explicit StripReader(char* lines) : lines_(lines) {
    const int lane = tile::lane_index();
#pragma unroll
    for (int i = 0; i < 2 && F == Form::kU4; ++i) {
      own_words_[i] = kept(in_lines(lines, 4 * i + lane / 8, lane % 8 * 16));
    }
  }

  AICF_DEVICE char* lines() const { return lines_; }
  /// This lane's 16 bytes of a tile of U4Tiles.
  AICF_DEVICE char* own_words(int tile) const { return own_words_[tile % 2] + tile / 2 * 1024; }

  /// The 16 columns from `column`, which is a constant, of a strip that lies `offset` from the
  /// lines. In fp8, a lane has four neighbouring ones.
  AICF_DEVICE tile::mma::Fragment fragment(int offset, int column, const Pair<T> (&zeros)[2],
                                           int strip = 0) {
    const uint32_t lane = tile::lane_index();
    tile::mma::Fragment& loaded = loaded_[strip];
    if (F == Form::kU4 && column % 64 == 0) {
      const uint4 words = *reinterpret_cast<uint4*>(own_words(column / 64) + offset);
      loaded = {words.x, words.y, words.z, words.w};
    } else if (F != Form::kU4 && column % (F == Form::kHalf ? 16 : 32) == 0) {
      const int byte = column * (F == Form::kHalf ? 2 : 1) + lane / 16 * 16;
      loaded = tile::mma::load_lines(in_lines(lines_ + offset, lane % 16, byte));
    }
    tile::mma::Fragment fragment = loaded;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (F == Form::kU4) {
        fragment.quarters[i] =
            same_bits<uint32_t>(widen_u4<T>(loaded.quarters[column / 16 % 4], i, zeros[i % 2]));
      } else if constexpr (F == Form::kFp8) {
        const __half2 pair =
            widen_fp8(loaded.quarters[column / 16 % 2 * 2 + i % 2] >> 16 * (i / 2));
        fragment.quarters[i] = std::is_same_v<T, __half>
                                   ? same_bits<uint32_t>(pair)
                                   : tile::Format<T>::pack({__low2float(pair), __high2float(pair)});
      }
    }
    return fragment;
  }

 private:
  char* lines_;
  char* own_words_[2] = {};
  tile::mma::Fragment loaded_[Strips];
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
