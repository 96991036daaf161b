// For the `infer` of an op that takes an axis as an attribute.
#pragma once

#include <aicf/sdk/op.hpp>

namespace aicf::sdk {

/// An axis of x as an index from the front. As in PyTorch, a scalar has the axes 0 and -1.
inline int resolve_axis(int64_t axis, const TensorDesc& x) {
  const int rank = std::max(x.ndim, 1);
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  base::reject(
      axis == AICF_ABSENT ? "it needs an axis" : base::cat("axis ", axis, " is out of range"),
      ": x is ", tensor_text(x), ", whose axes are ", -rank, " to ", rank - 1);
}

/// The length of a resolved axis.
inline int64_t axis_length(const TensorDesc& x, int axis) {
  return x.ndim == 0 ? 1 : x.shape[axis];
}

inline Shape shape_without(const TensorDesc& x, int axis) {
  Shape shape(x.shape, x.shape + x.ndim);
  if (!shape.empty()) shape.erase(shape.begin() + axis);
  return shape;
}

}  // namespace aicf::sdk
