// TMA loads from a tensor of rank 2 to 5, such as [batch, heads, tokens, size] with any strides.
// `tensor_load` in <aicf/tile/describe.hpp> makes one on the host. It must reach the kernel inside
// a `const __grid_constant__` parameter.
#pragma once

#include <aicf/tile/tma.cuh>

namespace aicf::tile {

/// Use it with the type of tile that it was made for.
template <int Rank>
struct TensorLoad {
  TensorMap map;
  int steps[Rank - 1];  // 0 where a dimension repeats one slice
  uint32_t bytes;       // that one load brings

  /// One thread starts loading the box whose first element is `origin`, into the tile's rows from
  /// `first_row`, a multiple of 8. What lies outside the tensor becomes zero, and counts toward the
  /// barrier too.
  template <class Tile>
  AICF_DEVICE void load(Tile& tile, const int (&origin)[Rank], Barrier& barrier,
                        int first_row = 0) const {
    constexpr TileLayout kLayout = Tile::layout();
    int at[5] = {};  // innermost first
#pragma unroll
    for (int dim = 0; dim < Rank - 1; ++dim) at[Rank - 1 - dim] = origin[dim] * steps[dim];
#pragma unroll
    for (int panel = 0; panel < kLayout.panels(); ++panel) {
      at[0] = origin[Rank - 1] + panel * kLayout.swizzle_bytes() / kLayout.element_bytes;
      load_box(shared_address(&tile) + panel * kLayout.panel_bytes() +
                   first_row * kLayout.swizzle_bytes(),
               at, barrier);
    }
  }

 private:
  AICF_DEVICE void load_box(uint32_t target, const int (&at)[5], Barrier& barrier) const {
#define AICF_LOAD_BOX(rank, coordinates)                                                         \
  if constexpr (Rank == (rank)) {                                                                \
    asm volatile("cp.async.bulk.tensor." #rank                                                   \
                 "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " coordinates \
                 "], [%2];" ::"r"(target),                                                       \
                 "l"(&map), "r"(barrier.address()), "r"(at[0]), "r"(at[1]), "r"(at[2]),          \
                 "r"(at[3]), "r"(at[4])                                                          \
                 : "memory");                                                                    \
  }
    AICF_LOAD_BOX(2, "{%3, %4}")
    AICF_LOAD_BOX(3, "{%3, %4, %5}")
    AICF_LOAD_BOX(4, "{%3, %4, %5, %6}")
    AICF_LOAD_BOX(5, "{%3, %4, %5, %6, %7}")
#undef AICF_LOAD_BOX
  }
};

}  // namespace aicf::tile
