// For ops with quantised weights: their packed format, and test data.
#pragma once

#include <aicf/sdk/op.hpp>
#include <aicf/sdk/quantized.hpp>
#include <cstring>

namespace aicf::sdk {
namespace detail {

/// Calls `visit` with each weight's offset in a strided tensor, and in the tiles.
template <class Visit>
void for_each_weight(const TensorDesc& strided, const Visit& visit) {
  const U4Tiles tiles(broadcast_length(strided, 2), broadcast_length(strided, 1));
  for (int64_t expert = 0; expert < broadcast_length(strided, 3); ++expert) {
    for (int64_t row = 0; row < broadcast_length(strided, 2); ++row) {
      const int64_t first =
          expert * broadcast_stride(strided, 3) + row * broadcast_stride(strided, 2);
      const int64_t stride = broadcast_stride(strided, 1);
      for (int64_t column = 0, end = broadcast_length(strided, 1); column < end; ++column) {
        visit(first + column * stride, tiles.offset(expert, row, column));
      }
    }
  }
}

inline uint64_t tiled_size(const TensorDesc& weight) noexcept {
  if (weight.dtype != AICF_U4 || weight.ndim < 2 || weight.ndim > 3) return 0;
  const auto experts = static_cast<uint64_t>(broadcast_length(weight, 3));
  if (element_count(weight) >= int64_t{1} << 48) return 0;
  return experts * U4Tiles(broadcast_length(weight, 2), broadcast_length(weight, 1)).bytes();
}

}  // namespace detail

/// Test data for the zeros of u4 weights.
inline void fill_zeros(const TensorDesc& zeros, uint64_t seed) {
  Random random(seed);
  for (int64_t i = element_count(zeros); i-- > 0;) store(zeros, i, random.below(16));
}

/// U4Tiles, as a format of the input `weight`.
inline FormatInfo tiled_format(uint32_t weight) {
  return {.id = U4Tiles::kFormat,
          .name = "u4_tiles",
          .input = weight,
          .size = detail::tiled_size,
          .pack =
              [](const TensorDesc& strided, void* packed) noexcept {
                std::memset(packed, 0, detail::tiled_size(strided));
                detail::for_each_weight(strided, [&](int64_t from, int64_t to) {
                  base::store_nibble(packed, to, base::load_nibble(strided.data, from));
                });
              },
          .unpack =
              [](const TensorDesc& strided, const void* packed) noexcept {
                detail::for_each_weight(strided, [&](int64_t to, int64_t from) {
                  base::store_nibble(strided.data, to, base::load_nibble(packed, from));
                });
              }};
}

}  // namespace aicf::sdk
