// Four sums under one another in a column: the unit in which the parts of a split K are added up.
#pragma once

#include <aicf/tile/vector.cuh>

#include "epilogue.cuh"

namespace aicf::tensor_core {

struct Quad {
  float values[4];
  tile::Coordinate origin;
  const tile::GlobalMatrix& out;

  AICF_DEVICE void add(float4 part) {
    values[0] += part.x;
    values[1] += part.y;
    values[2] += part.z;
    values[3] += part.w;
  }

  template <class Function>
  AICF_DEVICE void transform(Function&& function) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = function(values[i], out.clamp({origin.row + i, origin.column, origin.batch}));
    }
  }

  AICF_DEVICE void store() const {
    tile::with_type(out.type, [&]<class T>(T*) {
      const tile::Span<T> column{out.address<T>({0, origin.column, origin.batch}), out.rows,
                                 out.row_stride};
      tile::store(column, origin.row, tile::Vector<float, 4>::of([&](int i) { return values[i]; }));
    });
  }
};

}  // namespace aicf::tensor_core
