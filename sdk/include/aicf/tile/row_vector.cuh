// One value for each column of an accumulator, such as a bias. A warp loads each value once, and
// its lanes pass them around, which takes far fewer loads and registers than each thread loading
// its own.
#pragma once

#include <aicf/tile/global.cuh>

namespace aicf::tile {

template <int Columns>
class RowVector {
 public:
  static_assert(Columns % kWarpSize == 0, "a RowVector has a multiple of 32 columns");

  /// Loads a matrix's first row, in `origin`'s batch and from its column on.
  AICF_DEVICE RowVector(const GlobalMatrix& matrix, Coordinate origin) {
    with_type(matrix.type, [&]<class T>(T*) {
      const int column = origin.column + threadIdx.x % kWarpSize;
      const T* element = matrix.address<T>({0, column, origin.batch});
#pragma unroll
      for (int i = 0; i < Columns / kWarpSize; ++i, element += kWarpSize * matrix.column_stride) {
        values_[i] = column + i * kWarpSize < matrix.columns ? load_element(element) : 0;
      }
    });
  }

  /// Starts bringing them into the cache, so that the load will not wait for memory.
  static AICF_DEVICE void prefetch(const GlobalMatrix& matrix, Coordinate origin) {
    with_type(matrix.type, [&]<class T>(T*) {
      const int column = origin.column + threadIdx.x % kWarpSize * (Columns / kWarpSize);
      const T* element = matrix.address<T>(matrix.clamp({0, column, origin.batch}));
      asm volatile("prefetch.global.L1 [%0];" ::"l"(element));
    });
  }

  /// Calls `visit(index, value)` for each index into a thread's accumulator values, with this
  /// vector's value for that column.
  template <int Count, class Visitor>
  AICF_DEVICE void for_each(Visitor&& visit) const {
    constexpr AccumulatorLayout kLayout{16, Columns, 1};
#pragma unroll
    for (int column = 0; column < Columns / 4; ++column) {
      const int i = column / 2 * 4 + column % 2;  // value i + 2 is in the same column, 8 rows down
      const float value = __shfl_sync(~0U, values_[kLayout.position(0, i).column / kWarpSize],
                                      kLayout.position(threadIdx.x % kWarpSize, i).column);
#pragma unroll
      for (int block = 0; block < Count; block += Columns / 2) {
        visit(block + i, value);
        visit(block + i + 2, value);
      }
    }
  }

 private:
  float values_[Columns / kWarpSize];
};

}  // namespace aicf::tile
