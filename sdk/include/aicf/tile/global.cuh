// A batch of matrices in global memory, with any strides and a float dtype known at run time.
#pragma once

#include <aicf/tile/convert.cuh>
#include <aicf/tile/layout.hpp>

namespace aicf::tile {

enum class FloatType { kF32, kF16, kBf16 };

/// Calls `visit` with a null pointer to the element type, so that one branch serves many elements.
template <class Visitor>
AICF_DEVICE void with_type(FloatType type, Visitor&& visit) {
  if (type == FloatType::kBf16) {
    visit(static_cast<__nv_bfloat16*>(nullptr));
  } else if (type == FloatType::kF16) {
    visit(static_cast<__half*>(nullptr));
  } else {
    visit(static_cast<float*>(nullptr));
  }
}

struct GlobalMatrix {
  void* data;  // null for an absent operand
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;
  int rows;
  int columns;
  FloatType type;

  template <class T>
  AICF_DEVICE T* address(Coordinate at) const {
    return static_cast<T*>(data) + at.batch * batch_stride + at.row * row_stride +
           at.column * column_stride;
  }

  /// One element, for an epilogue. Where speed counts, use `address` inside `with_type`.
  AICF_DEVICE float operator[](Coordinate at) const {
    float value = 0;
    with_type(type, [&]<class T>(T*) { value = load_element(address<T>(at)); });
    return value;
  }

  /// The nearest element that exists. Tiles reach past the edge, and an epilogue should not care.
  AICF_DEVICE Coordinate clamp(Coordinate at) const {
    return {min(at.row, rows - 1), min(at.column, columns - 1), at.batch};
  }
};

}  // namespace aicf::tile
