// The ldmatrix and mma.sync instructions. WarpAccumulator and RegisterTile are the way to use them.
#pragma once

#include <aicf/tile/convert.cuh>
#include <aicf/tile/shared.cuh>

namespace aicf::tile::mma {

/// 16 × 16 elements of a factor, as four 8 × 8 quarters, down and then across.
struct Fragment {
  uint32_t quarters[4];
};

/// Four quarters whose lines of 16 bytes lie anywhere in shared memory. Lane 8q + i names line i of
/// quarter q. If `Transposed`, the lines are each quarter's columns.
template <bool Transposed>
AICF_DEVICE Fragment load_at(uint32_t line) {
  Fragment fragment;
  auto& [q0, q1, q2, q3] = fragment.quarters;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3)
                 : "r"(line));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3)
                 : "r"(line));
  }
  return fragment;
}

/// The other way, on sm_90.
template <bool Transposed>
AICF_DEVICE void store_at(uint32_t line, const Fragment& fragment) {
  const auto& [q0, q1, q2, q3] = fragment.quarters;
  if constexpr (Transposed) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(line),
        "r"(q0), "r"(q1), "r"(q2), "r"(q3)
        : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(line),
                 "r"(q0), "r"(q1), "r"(q2), "r"(q3)
                 : "memory");
  }
}

/// The fragment that is `step` from `corner`, where the step is a constant that shares no bits with
/// the corner. Split so, all of a warp's fragments need only a few registers for their addresses.
/// `Natural` is the order in which the instruction wants the factor: contiguous along K.
template <Order Natural, class Tile>
AICF_DEVICE Fragment load(const Tile& tile, Coordinate corner, Coordinate step) {
  constexpr TileLayout kLayout = Tile::layout();
  const uint32_t quarter = threadIdx.x % kWarpSize / 8;
  const uint32_t line = threadIdx.x % 8;
  const uint32_t first =
      shared_address(&tile) +
      kLayout.offset(corner.row + 8 * (quarter % 2) + (kLayout.row_major() ? line : 0),
                     corner.column + 8 * (quarter / 2) + (kLayout.row_major() ? 0 : line));
  const uint32_t distance = kLayout.linear_offset(step.row, step.column);
  const uint32_t inside_line = distance % kLayout.swizzle_bytes();
  const uint32_t address = (first ^ inside_line) + (distance - inside_line);
  return load_at<Tile::kOrder != Natural>(address);
}

/// `load_at` and a transposed `store_at`, through pointers.
AICF_DEVICE Fragment load_lines(const void* line) { return load_at<false>(shared_address(line)); }
AICF_DEVICE void store_transposed(void* line, const Fragment& fragment) {
  store_at<true>(shared_address(line), fragment);
}

/// d (16 × 8) += a × the two quarters at `b`. The last argument only names the element type.
AICF_DEVICE void add_product(float* d, const uint32_t* a, const uint32_t* b, const __half*) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

AICF_DEVICE void add_product(float* d, const uint32_t* a, const uint32_t* b, const __nv_bfloat16*) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace aicf::tile::mma
