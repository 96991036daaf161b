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

/// `Natural` is the order in which the instruction wants the factor: contiguous along K.
template <Order Natural, class Tile>
AICF_DEVICE Fragment load(const Tile& tile, int row, int column) {
  const uint32_t quarter = threadIdx.x % kWarpSize / 8;
  const uint32_t line = threadIdx.x % 8;
  constexpr bool kByRows = Tile::kOrder == Order::kRowMajor;
  const uint32_t address = shared_address(&tile) +
                           Tile::layout().offset(row + 8 * (quarter % 2) + (kByRows ? line : 0),
                                                 column + 8 * (quarter / 2) + (kByRows ? 0 : line));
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
  static_assert(Rows % Patch::kRows == 0 && Columns % Patch::kColumns == 0,
                "a warp's accumulator has a multiple of 16 rows and of 32 columns");

  /// It covers the rows of `a` from `first_row` and the columns of `b` from `first_column`.
  AICF_DEVICE WarpAccumulator(int first_row, int first_column)
      : first_row_(first_row), first_column_(first_column) {}

  template <class A, class B>
  AICF_DEVICE void add_product(const A& a, const B& b) {
    static_assert(A::kColumns == B::kRows, "a must have as many columns as b has rows");
#pragma unroll
    for (int k = 0; k < A::kColumns; k += 16) {
      mma::Fragment across[Columns / 16];
#pragma unroll
      for (int j = 0; j < Columns / 16; ++j) {
        across[j] = mma::load<Order::kColumnMajor>(b, k, first_column_ + 16 * j);
      }
#pragma unroll
      for (int i = 0; i < Rows / 16; ++i) {
        const mma::Fragment down = mma::load<Order::kRowMajor>(a, first_row_ + 16 * i, k);
#pragma unroll
        for (int j = 0; j < Columns / 8; ++j) {
          mma::add_product(values_ + i * (Columns / 2) + 4 * j, down.quarters,
                           across[j / 2].quarters + 2 * (j % 2),
                           static_cast<typename A::Element*>(nullptr));
        }
      }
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
