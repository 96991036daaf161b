#include <aicf/tile/describe.hpp>
#include <aicf/tile/vector.cuh>

#include "tile_arguments.hpp"

namespace aicf::jit {
namespace {

/// All that a store's description takes from an accumulator is the width of its strips.
template <int Columns>
struct Width {
  static constexpr int kColumns = Columns;
};

}  // namespace

TileArgumentSizes tile_argument_sizes() {
  return {sizeof(tile::Span<void>), sizeof(tile::GlobalMatrix), sizeof(tile::TmaLoad),
          sizeof(tile::TileStore)};
}

void put_span(Slot& slot, void* data, int64_t length, int64_t stride) {
  slot.put(tile::Span<void>{data, length, stride});
}

void put_matrix(Slot& slot, const sdk::Matrix& matrix) { slot.put(tile::global_matrix(matrix)); }

void put_tma_load(Slot& slot, const sdk::Matrix& matrix, const tile::TileLayout& layout) {
  slot.put(tile::tma_load(matrix, layout));
}

void put_tma_store(Slot& slot, const sdk::Matrix& matrix, int64_t accumulator_columns) {
  slot.put(accumulator_columns % 64 == 0 ? tile::tma_store<Width<64>>(matrix)
                                         : tile::tma_store<Width<32>>(matrix));
}

}  // namespace aicf::jit
