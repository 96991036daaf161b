// Four sums under one another in a column: the unit in which split-K adds up its partial sums.
#pragma once

#include <aicf/tile/vector.cuh>

#include "epilogue.cuh"

namespace aicf::tensor_core {

/// `Count` quads in the same rows, `stride` columns apart. Those from `end_column` on are not
/// stored.
template <int Count>
struct Quads {
  float values[4 * Count];
  tile::Coordinate origin;
  int stride;
  int end_column;
  const tile::GlobalMatrix& out;

  AICF_DEVICE void add(int quad, float4 part) {
    values[4 * quad] += part.x;
    values[4 * quad + 1] += part.y;
    values[4 * quad + 2] += part.z;
    values[4 * quad + 3] += part.w;
  }

  template <class Function>
  AICF_DEVICE void transform(Function&& function) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) {
      values[i] = function(
          values[i], out.clamp({origin.row + i % 4, origin.column + i / 4 * stride, origin.batch}));
    }
  }

  AICF_DEVICE void store() const {
    tile::with_type(out.type, [&]<class T>(T*) {
      tile::Span<T> column{out.address<T>({0, origin.column, origin.batch}), out.rows,
                           out.row_stride};
#pragma unroll
      for (int quad = 0; quad < Count; ++quad, column.data += stride * out.column_stride) {
        if (origin.column + quad * stride >= end_column) continue;
        tile::store(column, origin.row,
                    tile::Vector<float, 4>::of([&](int i) { return values[4 * quad + i]; }));
      }
    });
  }
};

}  // namespace aicf::tensor_core
