// The left factor of a product in registers, in f16 or bf16.
#pragma once

#include <aicf/tile/mma.cuh>

namespace aicf::tile {

/// Its elements lie as those of an accumulator do, two to a word. So one product's result becomes
/// the next one's factor without leaving its thread. `Warps` is 4 for wgmma, and 1 for mma.sync.
template <class T, int Rows, int Columns, int Warps = 4>
struct RegisterTile {
  static_assert(sizeof(T) == 2, "a factor in registers is f16 or bf16");
  static_assert(Rows % (16 * Warps) == 0 && Columns % 16 == 0,
                "each warp holds whole blocks of 16 by 16 elements");
  static constexpr int kWords = Rows * Columns / (2 * Warps * kWarpSize);

  /// Takes the rows of a shared tile from `first_row`, which is a multiple of `Rows`.
  template <class Tile>
  AICF_DEVICE void load(const Tile& tile, int first_row = 0) {
    const int row = first_row + 16 * (threadIdx.x / kWarpSize % Warps);
#pragma unroll
    for (int i = 0; i < kWords; i += 4) {
      const mma::Fragment part = mma::load<Order::kRowMajor>(
          tile, {row, 0}, {i / (Columns / 4) * 16 * Warps, i % (Columns / 4) * 4});
#pragma unroll
      for (int j = 0; j < 4; ++j) words[i + j] = part.quarters[j];
    }
  }

  /// The four words of one instruction: this warp's `block`th 16 rows, and 16 columns from
  /// `column`.
  AICF_DEVICE const uint32_t* fragment(int block, int column) const {
    return words + (block * Columns + column) / 4;
  }

  uint32_t words[kWords];
};

/// An accumulator's values, rounded to `T`.
template <class T, class Accumulator>
AICF_DEVICE auto to_factor(const Accumulator& c) {
  RegisterTile<T, Accumulator::kRows, Accumulator::kColumns, Accumulator::layout().warps> factor;
#pragma unroll
  for (int i = 0; i < factor.kWords; ++i) {
    factor.words[i] = Format<T>::pack({c.values[2 * i], c.values[2 * i + 1]});
  }
  return factor;
}

}  // namespace aicf::tile
