// A block of the output in the registers of one warp, multiplied by mma.sync: the tensor cores of
// sm_80 and later, for f16 and bf16 tiles in either order.
#pragma once

#include <aicf/tile/patch.cuh>
#include <aicf/tile/shared.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::tile {

namespace mma {

/// 16 × 16 elements of a factor, as four 8 × 8 quarters, down and then across.
struct Fragment {
  uint32_t quarters[4];
};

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
  Fragment fragment;
  auto& [q0, q1, q2, q3] = fragment.quarters;
  if constexpr (Tile::kOrder == Natural) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3)
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q0), "=r"(q1), "=r"(q2), "=r"(q3)
                 : "r"(address));
  }
  return fragment;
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

}  // namespace mma

/// All lanes of a warp make each call together. It starts at zero.
template <int Rows, int Columns>
class WarpAccumulator {
 public:
  static AICF_HOST_DEVICE constexpr AccumulatorLayout layout() { return {Rows, Columns, 1}; }
  static_assert((Rows == 16 || Rows == 32 || Rows == 64) && (Columns == 32 || Columns == 64),
                "a warp's accumulator has 16, 32 or 64 rows, and 32 or 64 columns");

  /// It covers the rows of `a` from `first_row` and the columns of `b` from `first_column`, which
  /// are multiples of its own size.
  AICF_DEVICE WarpAccumulator(int first_row, int first_column)
      : first_row_(first_row), first_column_(first_column) {}

  /// Adds a × b. `meanwhile(slice)` runs while the tensor cores work on each 16 elements of K.
  template <class A, class B, class Meanwhile>
  AICF_DEVICE void add_product(const A& a, const B& b, Meanwhile&& meanwhile) {
    static_assert(A::kColumns == B::kRows, "a must have as many columns as b has rows");
#pragma unroll
    for (int index = 0; index < A::kColumns / 16; ++index) {
      const Slice slice = load_slice(a, b, 16 * index);
      meanwhile(index);
      add_slice<typename A::Element>(slice);
    }
  }

  /// Stores each Patch after `epilogue(patch)`. `origin` is where the product's corner lies in
  /// `out`.
  template <class Epilogue>
  AICF_DEVICE void store_by_patches(const GlobalMatrix& out, Coordinate origin,
                                    Epilogue&& epilogue) const {
    constexpr int kAcross = Columns / Patch::kColumns;
#pragma unroll 1
    for (int index = 0; index < Rows / Patch::kRows * kAcross; ++index) {
      Patch patch{.origin = {origin.row + first_row_ + index / kAcross * Patch::kRows,
                             origin.column + first_column_ + index % kAcross * Patch::kColumns,
                             origin.batch},
                  .out = out};
      patch.take(values_, index);
      epilogue(patch);
      with_type(out.type, [&]<class T>(T*) { store_pairs<T>(patch); });
    }
  }

 private:
  struct Slice {
    mma::Fragment down[Rows / 16];
    mma::Fragment across[Columns / 16];
  };

  template <class A, class B>
  AICF_DEVICE Slice load_slice(const A& a, const B& b, int k) const {
    Slice slice;
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i)
      slice.down[i] = mma::load<Order::kRowMajor>(a, {first_row_, 0}, {16 * i, k});
#pragma unroll
    for (int j = 0; j < Columns / 16; ++j) {
      slice.across[j] = mma::load<Order::kColumnMajor>(b, {0, first_column_}, {k, 16 * j});
    }
    return slice;
  }

  template <class Element>
  AICF_DEVICE void add_slice(const Slice& slice) {
#pragma unroll
    for (int i = 0; i < Rows / 16; ++i) {
#pragma unroll
      for (int j = 0; j < Columns / 8; ++j) {
        mma::add_product(values_ + i * (Columns / 2) + 4 * j, slice.down[i].quarters,
                         slice.across[j / 2].quarters + 2 * (j % 2),
                         static_cast<Element*>(nullptr));
      }
    }
  }

  template <class T>
  static AICF_DEVICE void store_pairs(const Patch& patch) {
    const GlobalMatrix& out = patch.out;
#pragma unroll
    for (int i = 0; i < Patch::kValues; i += 2) {
      const Coordinate at = Patch::layout().position(threadIdx.x % kWarpSize, i);
      const int row = patch.origin.row + at.row;
      const Span<T> line{out.address<T>({row, 0, patch.origin.batch}),
                         row < out.rows ? out.columns : 0, out.column_stride};
      store(line, patch.origin.column + at.column,
            Vector<float, 2>::of([&](int j) { return patch.values[i + j]; }));
    }
  }

  float values_[layout().values_per_thread()] = {};
  int first_row_;
  int first_column_;
};

}  // namespace aicf::tile
