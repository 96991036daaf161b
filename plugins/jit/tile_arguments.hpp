// The tile library's structs as bytes, for code that nvcc does not compile.
#pragma once

#include <aicf/sdk/matrix.hpp>
#include <aicf/tile/layout.hpp>

namespace aicf::jit {

/// Room for any one argument.
struct Slot {
  unsigned char bytes[256];

  template <class T>
  void put(const T& value) {
    static_assert(sizeof value <= sizeof bytes);
    std::memcpy(bytes, &value, sizeof value);
  }
};

struct TileArgumentSizes {
  size_t span, matrix, tma_load, tma_store;
};
TileArgumentSizes tile_argument_sizes();

void put_span(Slot& slot, void* data, int64_t length, int64_t stride);
void put_matrix(Slot& slot, const sdk::Matrix& matrix);
void put_tma_load(Slot& slot, const sdk::Matrix& matrix, const tile::TileLayout& layout);
void put_tma_store(Slot& slot, const sdk::Matrix& matrix, int64_t accumulator_columns);

}  // namespace aicf::jit
