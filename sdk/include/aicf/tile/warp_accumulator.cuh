// A block of the output in the registers of one warp, multiplied by mma.sync: the tensor cores of
// sm_80 and later, for f16 and bf16 tiles in either order.
#pragma once

#include <aicf/tile/patch.cuh>
#include <aicf/tile/register_tile.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::tile {

/// All lanes of a warp make each call together. It starts at zero.
template <int Rows, int Columns>
class WarpAccumulator {
 public:
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static AICF_HOST_DEVICE constexpr AccumulatorLayout layout() { return {Rows, Columns, 1}; }
  static constexpr int kValues = layout().values_per_thread();
  static_assert((Rows == 16 || Rows == 32 || Rows == 64) && Columns >= 16 &&
                    (Columns & (Columns - 1)) == 0,
                "a warp's accumulator has 16, 32 or 64 rows, and 16, 32, 64, ... columns");

  /// It covers the rows of `a` from `first_row` and the columns of `b` from `first_column`, which
  /// are multiples of its own size.
  AICF_DEVICE explicit WarpAccumulator(int first_row = 0, int first_column = 0)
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

  /// Adds a × b with `a` in registers, where it has just this accumulator's rows. It meets the rows
  /// of `b` from `first_k`, which is a multiple of `Depth`.
  template <class T, int Depth, class B>
  AICF_DEVICE void add_product(const RegisterTile<T, Rows, Depth, 1>& a, const B& b,
                               int first_k = 0) {
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
#pragma unroll
      for (int column = 0; column < Columns; column += 16) {
        const mma::Fragment across =
            mma::load<Order::kColumnMajor>(b, {first_k, first_column_}, {k, column});
#pragma unroll
        for (int i = 0; i < Rows / 16 * 2; ++i) {
          mma::add_product(values + i / 2 * (Columns / 2) + column / 2 + 4 * (i % 2),
                           a.fragment(i / 2, k), across.quarters + 2 * (i % 2),
                           static_cast<T*>(nullptr));
        }
      }
    }
  }

  /// Stores each Patch after `epilogue(patch)`. `origin` is where the product's corner lies in
  /// `out`.
  template <class Epilogue>
  AICF_DEVICE void store_by_patches(const GlobalMatrix& out, Coordinate origin,
                                    Epilogue&& epilogue) const {
    static_assert(Columns >= Patch::kColumns, "a patch has 32 columns");
    constexpr int kAcross = Columns / Patch::kColumns;
#pragma unroll 1
    for (int index = 0; index < Rows / Patch::kRows * kAcross; ++index) {
      Patch patch{.origin = {origin.row + first_row_ + index / kAcross * Patch::kRows,
                             origin.column + first_column_ + index % kAcross * Patch::kColumns,
                             origin.batch},
                  .out = out};
      patch.take(values, index);
      epilogue(patch);
      with_type(out.type, [&]<class T>(T*) { store_pairs<T>(patch); });
    }
  }

  float values[kValues] = {};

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
        mma::add_product(values + i * (Columns / 2) + 4 * j, slice.down[i].quarters,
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

  int first_row_;
  int first_column_;
};

}  // namespace aicf::tile
