// A patch is 16 rows by 32 columns of an accumulator, held by one warp. A long epilogue runs patch
// by patch in a real loop, so that its code exists once and not once for each of a thread's values.
#pragma once

#include <aicf/tile/global.cuh>

namespace aicf::tile {

struct Patch {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 32;
  static AICF_HOST_DEVICE constexpr AccumulatorLayout layout() { return {kRows, kColumns, 1}; }
  static constexpr int kValues = 16;

  float values[kValues];
  Coordinate origin;  // in the output
  const GlobalMatrix& out;

  /// Takes the `index`th run of 16 values. Registers cannot be indexed at run time, so this is a
  /// binary search over branches, which the volatile moves keep from becoming selects.
  template <int Count, int First = 0, int Last = Count / kValues>
  AICF_DEVICE void take(const float (&source)[Count], int index) {
    if constexpr (Last - First == 1) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        asm volatile("mov.f32 %0, %1;" : "=f"(values[i]) : "f"(source[First * kValues + i]));
      }
    } else if (index < (First + Last) / 2) {
      take<Count, First, (First + Last) / 2>(source, index);
    } else {
      take<Count, (First + Last) / 2, Last>(source, index);
    }
  }

  /// Replaces each value by `function(value, coordinate)`. Every coordinate is inside the output.
  template <class Function>
  AICF_DEVICE void transform(Function&& function) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      const Coordinate at = layout().position(threadIdx.x % kWarpSize, i);
      values[i] = function(
          values[i], out.clamp({origin.row + at.row, origin.column + at.column, origin.batch}));
    }
  }
};

}  // namespace aicf::tile
