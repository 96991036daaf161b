// Which problems each kind of variant takes, and how the variants rank.
#pragma once

#include <aicf/sdk/gemm.hpp>
#include <aicf/sdk/plugin.hpp>
#include <aicf/sdk/portable.hpp>
#include <cmath>

namespace aicf::smem_tiled {

/// What the ranking knows of a variant.
struct TileFacts {
  int rows;
  int columns;
  double efficiency;  // the share of an SM's f32 peak that it reaches when the SM is full
  int blocks_to_fill_sm;
};

template <class Tiling>
constexpr TileFacts facts_of() {
  return {Tiling::kRows, Tiling::kColumns, Tiling::kEfficiency, 256 / Tiling::kThreads};
}

inline int64_t tile_count(const sdk::Gemm& gemm, int rows, int columns) {
  return gemm.batches * sdk::ceil_div(gemm.m, rows) * sdk::ceil_div(gemm.n, columns);
}

/// Whether each row of a matrix is a whole number of aligned vectors.
inline bool has_vector_rows(const sdk::Matrix& factor) {
  return factor.rows_aligned_to(16) && factor.columns % 4 == 0;
}

inline sdk::Support support_for_vectors(const sdk::Gemm& gemm) {
  if (gemm.a.dtype != AICF_F32) return sdk::unsupported("takes f32");
  for (const sdk::Matrix& factor : {gemm.a, gemm.b}) {
    if (!has_vector_rows(factor) && !has_vector_rows(factor.transposed())) {
      return sdk::unsupported("needs the rows or the columns of a and b in whole 16-byte vectors");
    }
  }
  return AICF_PRIORITY_GENERIC;
}

/// Ranks by the share of the GPU's peak that goes into wanted outputs, which the ragged edges and
/// the last wave of tiles lower.
inline sdk::Support support_for_tiles(const sdk::Gemm& gemm, const AicfDeviceInfo& device,
                                      const TileFacts& tile) {
  if (device.compute_capability < 80) return sdk::unsupported("needs sm_80 or later");
  for (const sdk::Matrix* matrix : {&gemm.a, &gemm.out}) {
    if (matrix->dtype != AICF_F32 && !sdk::is_half(matrix->dtype)) {
      return sdk::unsupported("takes f32, f16 or bf16");
    }
  }
  const int64_t tiles = tile_count(gemm, tile.rows, tile.columns);
  if (tiles > INT32_MAX || gemm.k > INT32_MAX) return sdk::unsupported("the problem is too large");

  const auto per_sm = static_cast<double>(sdk::ceil_div(tiles, device.sm_count));
  const double turns = std::max(per_sm, (per_sm + tile.blocks_to_fill_sm) / 2);
  const double capacity = turns * static_cast<double>(device.sm_count) * tile.rows * tile.columns;
  const double share = static_cast<double>(gemm.batches * gemm.m * gemm.n) / capacity;
  // With 16-bit factors, kernels on tensor cores are in this band too, and far faster.
  const double range = sdk::is_half(gemm.a.dtype) ? 900 : 9000;
  // The root keeps small problems, whose shares are all near 0, apart.
  return AICF_PRIORITY_GENERIC +
         static_cast<AicfPriority>(range * std::sqrt(share * tile.efficiency));
}

}  // namespace aicf::smem_tiled
