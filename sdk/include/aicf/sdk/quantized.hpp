// For kernels with quantised weights.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::sdk {

/// The packed format of u4 weights [n, k] or [experts, n, k]. Each matrix is padded with 0 to tiles
/// of 16 rows by 64 columns, which lie in row-major order. A tile is 16 bytes for each lane of a
/// warp: four words, one for each 16 columns. A word holds that lane's part of an A operand of mma
/// or wgmma, with the pair for register r in nibbles r and r + 4.
class U4Tiles {
 public:
  static constexpr uint32_t kFormat = 1;
  static constexpr int kRows = 16;
  static constexpr int kColumns = 64;

  AICF_HOST_DEVICE U4Tiles(int64_t n, int64_t k)
      : tile_rows_(ceil_div(n, kRows)), tile_columns_(ceil_div(k, kColumns)) {}

  /// Of one matrix.
  [[nodiscard]] AICF_HOST_DEVICE int64_t bytes() const {
    return tile_rows_ * tile_columns_ * (kRows * kColumns / 2);
  }

  /// In nibbles, the low one of a byte first.
  [[nodiscard]] AICF_HOST_DEVICE int64_t offset(int64_t expert, int64_t row, int64_t column) const {
    const int64_t tile = (expert * tile_rows_ + row / kRows) * tile_columns_ + column / kColumns;
    const int64_t lane = row % 8 * 4 + column % 8 / 2;
    const int64_t reg = row / 8 % 2 + column / 8 % 2 * 2;
    return ((tile * 32 + lane) * 4 + column / 16 % 4) * 8 + reg + column % 2 * 4;
  }

 private:
  int64_t tile_rows_;
  int64_t tile_columns_;
};

}  // namespace aicf::sdk
