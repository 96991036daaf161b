// Adds a tile of a 16-bit matrix, such as a residual, to an accumulator. A thread's values lie two
// to a word, in pieces of 16 bytes that four lanes share. So each lane loads a whole piece, and the
// four swap words: a quarter of the loads that each lane loading its own words would take.
#pragma once

#include <aicf/tile/global.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/threads.cuh>

#include "global_memory.cuh"

namespace aicf::tensor_core {

/// The matrix has contiguous rows of whole, aligned pieces. `corner` is the accumulator's place.
template <class Accumulator>
class Addend {
 public:
  /// Starts bringing the tile into L2, so that `add` will not wait for memory.
  static AICF_DEVICE void prefetch(const tile::GlobalMatrix& matrix, tile::Coordinate corner) {
    constexpr int kLinesPerRow = sdk::ceil_div(Accumulator::kColumns, 64);
#pragma unroll 1
    for (int line = tile::index_in_warpgroup(); line < Accumulator::kRows * kLinesPerRow;
         line += tile::kWarpgroupSize) {
      const tile::Coordinate at{corner.row + line / kLinesPerRow,
                                corner.column + line % kLinesPerRow * 64, corner.batch};
      tile::prefetch(matrix.address<uint16_t>(matrix.clamp(at)));
    }
  }

  static AICF_DEVICE void add(Accumulator& sums, float factor, const tile::GlobalMatrix& matrix,
                              tile::Coordinate corner) {
#pragma unroll
    for (int first = 0; first < kPieces; first += kPiecesAtOnce) {
      uint32_t words[kPiecesAtOnce][4];
#pragma unroll
      for (int i = 0; i < kPiecesAtOnce; ++i) {
        load_past_l1(words[i], address_of(first + i, matrix, corner));
      }
#pragma unroll
      for (auto& piece : words) transpose_among_four_lanes(piece);
      if (matrix.type == tile::FloatType::kBf16) {
        add_pieces<__nv_bfloat16>(sums, first, factor, words);
      } else {
        add_pieces<__half>(sums, first, factor, words);
      }
    }
  }

 private:
  // A lane's pieces go along each of its rows in turn.
  static constexpr int kPieces = Accumulator::kValues / 8;
  static constexpr int kPiecesPerRow = Accumulator::kColumns / 32;
  static constexpr int kPiecesAtOnce = kPieces <= 16 ? kPieces : 4;  // for lack of registers

  /// The index of the first of the accumulator's values that a piece goes to.
  static AICF_DEVICE constexpr int first_value(int piece) {
    const int line = piece / kPiecesPerRow;
    return line / 2 * (Accumulator::kColumns / 2) + line % 2 * 2 + piece % kPiecesPerRow * 16;
  }

  static AICF_DEVICE const void* address_of(int piece, const tile::GlobalMatrix& matrix,
                                            tile::Coordinate corner) {
    const int row =
        Accumulator::layout().position(tile::index_in_warpgroup(), first_value(piece)).row;
    const int column = piece % kPiecesPerRow * 32 + threadIdx.x % 4 * 8;
    return matrix.address<uint16_t>({min(corner.row + row, matrix.rows - 1), 0, corner.batch}) +
           min(corner.column + column, matrix.columns - 8);
  }

  /// Word i of lane j becomes word j of lane i.
  static AICF_DEVICE void transpose_among_four_lanes(uint32_t (&words)[4]) {
#pragma unroll
    for (int bit = 1; bit <= 2; ++bit) {
      const bool is_upper = (threadIdx.x & bit) != 0;
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        uint32_t& low = words[pair * (3 - bit)];
        uint32_t& high = words[pair * (3 - bit) + bit];
        const uint32_t received = __shfl_xor_sync(~0U, is_upper ? low : high, bit);
        low = is_upper ? received : low;
        high = is_upper ? high : received;
      }
    }
  }

  template <class T>
  static AICF_DEVICE void add_pieces(Accumulator& sums, int first, float factor,
                                     const uint32_t (&words)[kPiecesAtOnce][4]) {
#pragma unroll
    for (int i = 0; i < 8 * kPiecesAtOnce; ++i) {
      float& value = sums.values[first_value(first + i / 8) + i % 8 / 2 * 4 + i % 2];
      value = fmaf(factor, tile::unpack<T>(words[i / 8][i % 8 / 2], i % 2), value);
    }
  }
};

}  // namespace aicf::tensor_core
