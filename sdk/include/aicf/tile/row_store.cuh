// Stores an accumulator straight from registers, to rows that may lie anywhere. It needs no shared
// memory, and works on sm_80.
#pragma once

#include <aicf/tile/convert.cuh>
#include <aicf/tile/rows.cuh>

namespace aicf::tile {

/// Word i of a quad's lane j becomes word j of lane i.
AICF_DEVICE void transpose_in_quad(uint32_t (&words)[4]) {
#pragma unroll
  for (int bit = 1; bit <= 2; bit *= 2) {
    const bool is_upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((i & bit) != 0) continue;
      const uint32_t other = __shfl_xor_sync(~0U, is_upper ? words[i] : words[i + bit], bit);
      words[i] = is_upper ? other : words[i];
      words[i + bit] = is_upper ? words[i + bit] : other;
    }
  }
}

/// Rounds to f16 or bf16, and stores the first `columns` of each row at `address_of(row)`, unless
/// that is null. Addresses and the rows' lengths are multiples of 16 bytes.
template <class T, class Accumulator, class AddressOf>
AICF_DEVICE void store_rows(const Accumulator& c, int columns, AddressOf&& address_of) {
  static_assert(sizeof(T) == 2 && Accumulator::kColumns % 32 == 0,
                "it stores f16 or bf16, from a multiple of 32 columns");
  const int first = threadIdx.x % 4 * 8;
#pragma unroll
  for (int slot = 0; slot < kSlots<Accumulator>; ++slot) {
    T* row = address_of(row_in_slot<Accumulator>(slot));
    const int left = row != nullptr ? columns - first : 0;
    const float* values = c.values + slot / 2 * (Accumulator::kColumns / 2) + slot % 2 * 2;
#pragma unroll
    for (int column = 0; column < Accumulator::kColumns; column += 32) {
      uint32_t words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[i] = Format<T>::pack({values[column / 2 + 4 * i], values[column / 2 + 4 * i + 1]});
      }
      transpose_in_quad(words);
      asm volatile(
          "{ .reg .pred p; setp.lt.s32 p, %1, %2; @p st.global.v4.b32 [%0], {%3, %4, %5, %6}; }" ::
              "l"(row + first + column),
          "r"(column), "r"(left), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
          : "memory");
    }
  }
}

}  // namespace aicf::tile
