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
  /// barrier too. With `Blocks` above 1, so many blocks of the cluster get it, each at its barrier.
  template <Reuse How = Reuse::kNormal, int Blocks = 1, class Tile>
  AICF_DEVICE void load(Tile& tile, const int (&origin)[Rank], Barrier& barrier,
                        int first_row = 0) const {
    constexpr TileLayout kLayout = Tile::layout();
    const uint32_t start = shared_address(&tile) + first_row * kLayout.swizzle_bytes();
    for_each_panel<Tile>(origin, [&](int panel, const int (&at)[5]) {
#define AICF_LOAD_BOX(rank, coordinates, options, operands)                                       \
  asm volatile("cp.async.bulk.tensor." #rank                                                      \
               "d.shared::cluster.global.mbarrier::complete_tx::bytes" options                    \
               " [%0], [%1, " coordinates "], [%2]" operands                                      \
               ";" ::"r"(start + panel * kLayout.panel_bytes()),                                  \
               "l"(&map), "r"(barrier.address()), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), \
               "r"(at[4]), "h"(uint16_t{(1 << Blocks) - 1}), "l"(static_cast<uint64_t>(How))      \
               : "memory")
#define AICF_LOAD_RANK(rank, coordinates)                                               \
  if constexpr (Rank == (rank) && Blocks > 1) {                                         \
    AICF_LOAD_BOX(rank, coordinates, ".multicast::cluster.L2::cache_hint", ", %8, %9"); \
  } else if constexpr (Rank == (rank)) {                                                \
    AICF_LOAD_BOX(rank, coordinates, ".L2::cache_hint", ", %9");                        \
  }
      AICF_LOAD_RANK(2, "{%3, %4}")
      AICF_LOAD_RANK(3, "{%3, %4, %5}")
      AICF_LOAD_RANK(4, "{%3, %4, %5, %6}")
      AICF_LOAD_RANK(5, "{%3, %4, %5, %6, %7}")
#undef AICF_LOAD_RANK
#undef AICF_LOAD_BOX
    });
  }

  /// One thread starts bringing that box into L2, which may come before the wait for earlier
  /// kernels.
  template <class Tile>
  AICF_DEVICE void prefetch(const int (&origin)[Rank]) const {
    for_each_panel<Tile>(origin, [&](int /*panel*/, const int (&at)[5]) {
#define AICF_PREFETCH_RANK(rank, coordinates)                                           \
  if constexpr (Rank == (rank)) {                                                       \
    asm volatile("cp.async.bulk.prefetch.tensor." #rank "d.L2.global [%0, " coordinates \
                 "];" ::"l"(&map),                                                      \
                 "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]));           \
  }
      AICF_PREFETCH_RANK(2, "{%1, %2}")
      AICF_PREFETCH_RANK(3, "{%1, %2, %3}")
      AICF_PREFETCH_RANK(4, "{%1, %2, %3, %4}")
      AICF_PREFETCH_RANK(5, "{%1, %2, %3, %4, %5}")
#undef AICF_PREFETCH_RANK
    });
  }

 private:
  /// The visitor gets a panel's coordinates, the innermost first.
  template <class Tile, class Visitor>
  AICF_DEVICE void for_each_panel(const int (&origin)[Rank], Visitor&& visit) const {
    constexpr TileLayout kLayout = Tile::layout();
    int at[5] = {};
#pragma unroll
    for (int dim = 0; dim < Rank - 1; ++dim) at[Rank - 1 - dim] = origin[dim] * steps[dim];
#pragma unroll
    for (int panel = 0; panel < kLayout.panels(); ++panel) {
      at[0] = origin[Rank - 1] + panel * kLayout.swizzle_bytes() / kLayout.element_bytes;
      visit(panel, at);
    }
  }
};

}  // namespace aicf::tile
