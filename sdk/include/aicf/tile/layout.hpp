// Where each element of a tile lies: in shared memory, and in the registers of an accumulator.
// These are plain functions that also run on the host; <aicf/tile/print.hpp> draws them.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::tile {

constexpr int kWarpSize = 32;
constexpr int kWarpgroupSize = 128;

enum class Order { kRowMajor, kColumnMajor };

/// The position of an element, or of a tile's first element, in a batch of matrices.
struct Coordinate {
  int row = 0;
  int column = 0;
  int batch = 0;
};

/// A tile in shared memory, laid out as TMA writes it and the tensor cores read it.
///
/// A *line* is a row of a row-major tile, or a column of a column-major one. Lines are cut into
/// *panels* at most 128 bytes wide, which lie one after another. Inside a panel, the 16-byte chunks
/// of each line are permuted, so that the same chunk of eight lines falls in eight different banks.
struct TileLayout {
  int rows;
  int columns;
  int element_bytes;
  Order order = Order::kRowMajor;

  AICF_HOST_DEVICE constexpr bool row_major() const { return order == Order::kRowMajor; }
  AICF_HOST_DEVICE constexpr int lines() const { return row_major() ? rows : columns; }
  AICF_HOST_DEVICE constexpr int line_bytes() const {
    return (row_major() ? columns : rows) * element_bytes;
  }

  /// The width of a panel, which is also the swizzle: the widest that a line can use.
  AICF_HOST_DEVICE constexpr int swizzle_bytes() const {
    return line_bytes() > 64 ? 128 : line_bytes() > 32 ? 64 : 32;
  }
  AICF_HOST_DEVICE constexpr int panels() const {
    return sdk::ceil_div(line_bytes(), swizzle_bytes());
  }
  AICF_HOST_DEVICE constexpr int panel_bytes() const { return lines() * swizzle_bytes(); }
  AICF_HOST_DEVICE constexpr int bytes() const { return panels() * panel_bytes(); }

  /// The byte offset before the permutation. Hardware that knows the swizzle is given this one.
  AICF_HOST_DEVICE constexpr uint32_t linear_offset(uint32_t row, uint32_t column) const {
    const uint32_t line = row_major() ? row : column;
    const uint32_t byte = (row_major() ? column : row) * element_bytes;
    return byte / swizzle_bytes() * panel_bytes() + line * swizzle_bytes() + byte % swizzle_bytes();
  }

  /// The byte offset of an element.
  AICF_HOST_DEVICE constexpr uint32_t offset(uint32_t row, uint32_t column) const {
    const uint32_t linear = linear_offset(row, column);
    return linear ^ ((linear >> 3) & (swizzle_bytes() - 16));
  }

  AICF_HOST_DEVICE constexpr int bank(int row, int column) const {
    return static_cast<int>(offset(row, column) / 4 % 32);
  }
};

/// Which element each register of an accumulator holds. Each warp has a strip of 16 rows. The
/// strips of `warps` warps lie under one another, and that block repeats until all rows are
/// covered.
struct AccumulatorLayout {
  int rows;
  int columns;
  int warps = 4;

  AICF_HOST_DEVICE constexpr int threads() const { return warps * kWarpSize; }
  AICF_HOST_DEVICE constexpr int values_per_thread() const { return rows * columns / threads(); }

  AICF_HOST_DEVICE constexpr Coordinate position(uint32_t thread, uint32_t value) const {
    const uint32_t warp = thread / kWarpSize;
    const uint32_t lane = thread % kWarpSize;
    const uint32_t block = value / (columns / 2);
    const uint32_t i = value % (columns / 2);
    return {static_cast<int>(16 * (block * warps + warp) + lane / 4 + 8 * (i / 2 % 2)),
            static_cast<int>(8 * (i / 4) + 2 * (lane % 4) + i % 2)};
  }
};

}  // namespace aicf::tile
