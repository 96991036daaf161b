// A block of the output in f32, in the registers of one warpgroup, and the products that add to it.
#pragma once

#include <aicf/tile/register_tile.cuh>
#include <aicf/tile/threads.cuh>
#include <aicf/tile/wgmma.cuh>

namespace aicf::tile {

/// All 128 threads of a warpgroup make each call together. AccumulatorLayout says which holds what.
template <int Rows, int Columns>
class Accumulator {
 public:
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static AICF_HOST_DEVICE constexpr AccumulatorLayout layout() { return {Rows, Columns}; }
  static constexpr int kValues = layout().values_per_thread();

  static_assert(Rows % 64 == 0, "an accumulator has a multiple of 64 rows");
  static_assert(kValues <= 208, "this accumulator does not fit in a warpgroup's registers");

  /// It covers the rows of `a` from `first_row` and the columns of `b` from `first_column`. Its
  /// values are undefined until the first product, which overwrites them, or until `clear`.
  AICF_DEVICE explicit Accumulator(int first_row = 0, int first_column = 0)
      : first_row_(first_row), first_column_(first_column) {}

  AICF_DEVICE int first_row() const { return first_row_; }
  AICF_DEVICE int first_column() const { return first_column_; }

  /// Starts adding a × b. The tiles and the values are in use until a `wait` says that it is done.
  template <class A, class B>
  AICF_DEVICE void add_product(const A& a, const B& b) {
    start_product<0, A::kColumns>(a, b);
  }

  /// The same with `a` in registers, where it has just this accumulator's rows.
  template <class T, int Depth, class B>
  AICF_DEVICE void add_product(const RegisterTile<T, Rows, Depth>& a, const B& b) {
    static_assert(Depth == B::kRows, "a must have as many columns as b has rows");
    static_assert(B::kColumns >= Columns, "the accumulator is wider than b");
    using Types = wgmma::Types<T, typename B::Element>;
    const uint64_t b_start = wgmma::descriptor(b, 0, first_column_);
    wgmma::fence();
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
#pragma unroll
      for (int block = 0; block < Rows / 64; ++block) {
        wgmma::Instruction<Columns>::template run<Types, B::kOrder == Order::kRowMajor>(
            values + block * (Columns / 2), a.fragment(block, k),
            b_start + wgmma::descriptor_step<B>(k, 0), k > 0 || started_);
      }
    }
    wgmma::commit();
    started_ = true;
  }

  /// The same, but `after_earlier()` runs as soon as all earlier products are done, which is the
  /// soonest that their tiles can be given back. The tensor cores stay busy meanwhile.
  template <class A, class B, class Callback>
  AICF_DEVICE void add_product(const A& a, const B& b, Callback&& after_earlier) {
    start_product<0, A::kColumns / 2>(a, b);
    wait_for_all_but_newest();
    after_earlier();
    start_product<A::kColumns / 2, A::kColumns>(a, b);
  }

  /// Waits for every product but the newest, which keeps the tensor cores busy meanwhile.
  AICF_DEVICE void wait_for_all_but_newest() { wgmma::wait<1>(); }

  /// Waits for every product, but for the newest `Later` ones, which must be other accumulators'.
  /// After this the values can be read.
  template <int Later = 0>
  AICF_DEVICE void wait() {
    wgmma::wait<Later>();
    // The empty statements keep the compiler from moving reads above the wait.
#pragma unroll
    for (int i = 0; i < kValues; ++i) asm volatile("" : "+f"(values[i])::"memory");
  }

  /// The next product overwrites the values, which costs less than `clear`.
  AICF_DEVICE void restart() { started_ = false; }

  AICF_DEVICE void clear() {
#pragma unroll
    for (int i = 0; i < kValues; ++i) values[i] = 0;
    started_ = true;
  }

  /// Adds a narrower accumulator to the columns from `column`, which must be a constant.
  template <int Width>
  AICF_DEVICE void add(const Accumulator<Rows, Width>& part, int column) {
#pragma unroll
    for (int i = 0; i < part.kValues; ++i) {
      values[i / (Width / 2) * (Columns / 2) + column / 2 + i % (Width / 2)] += part.values[i];
    }
  }

  /// Calls `visit(value, row, column)` on this thread's values, by reference. Rows and columns
  /// count from the corner of the product.
  template <class Visitor>
  AICF_DEVICE void for_each(Visitor&& visit) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      const Coordinate at = layout().position(index_in_warpgroup(), i);
      visit(values[i], first_row_ + at.row, first_column_ + at.column);
    }
  }

  float values[kValues];

 private:
  template <int FirstK, int LastK, class A, class B>
  AICF_DEVICE void start_product(const A& a, const B& b) {
    static_assert(A::kColumns == B::kRows, "a must have as many columns as b has rows");
    static_assert(A::kRows >= Rows && B::kColumns >= Columns,
                  "the accumulator is larger than the product of these tiles");
    constexpr int kElementBytes = sizeof(typename A::Element);
    constexpr int kDepth = wgmma::kDepthBytes / kElementBytes;
    using Types = wgmma::Types<typename A::Element, typename B::Element>;
    using Transposes = wgmma::Transposes<kElementBytes, A::kOrder == Order::kColumnMajor,
                                         B::kOrder == Order::kRowMajor>;
    const uint64_t a_start = wgmma::descriptor(a, first_row_, 0);
    const uint64_t b_start = wgmma::descriptor(b, 0, first_column_);
    wgmma::fence();
#pragma unroll
    for (int k = FirstK; k < LastK; k += kDepth) {
#pragma unroll
      for (int row = 0; row < Rows; row += 64) {
        wgmma::Instruction<Columns>::template run<Types, Transposes>(
            values + row / 64 * (Columns / 2), a_start + wgmma::descriptor_step<A>(row, k),
            b_start + wgmma::descriptor_step<B>(k, 0), k > 0 || started_);
      }
    }
    wgmma::commit();
    started_ = true;
  }

  int first_row_;
  int first_column_;
  bool started_ = false;
};

}  // namespace aicf::tile
