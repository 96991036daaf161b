// Questions about a TensorDesc.
#pragma once

#include <aicf/abi.h>

#include <aicf/base/dtype.hpp>
#include <span>

namespace aicf::base {

inline std::span<const int64_t> shape_of(const TensorDesc& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

inline std::span<const int64_t> strides_of(const TensorDesc& tensor) {
  return {tensor.stride, static_cast<size_t>(tensor.ndim)};
}

inline int64_t element_count(const TensorDesc& tensor) {
  uint64_t count = 1;  // unsigned: the lengths before a zero may overflow
  for (const int64_t length : shape_of(tensor)) count *= static_cast<uint64_t>(length);
  return static_cast<int64_t>(count);
}

/// The length of dimension `from_end` (1 is the last) once the tensor is broadcast to a higher
/// rank.
inline int64_t broadcast_length(const TensorDesc& tensor, int from_end) {
  return from_end <= tensor.ndim ? tensor.shape[tensor.ndim - from_end] : 1;
}

/// The stride of dimension `from_end` (1 is the last), which is 0 where the tensor broadcasts.
inline int64_t broadcast_stride(const TensorDesc& tensor, int from_end) {
  return broadcast_length(tensor, from_end) == 1 ? 0 : tensor.stride[tensor.ndim - from_end];
}

/// The offset in elements of row-major position `index` in `shape`, to which the tensor broadcasts.
inline int64_t offset_of(const TensorDesc& tensor, std::span<const int64_t> shape, int64_t index) {
  int64_t offset = 0;
  for (size_t from_end = 1; from_end <= shape.size() && index != 0; ++from_end) {
    const int64_t length = shape[shape.size() - from_end];
    offset += index % length * broadcast_stride(tensor, static_cast<int>(from_end));
    index /= length;
  }
  return offset;
}

/// The element at a row-major position of a tensor in host memory, whatever its dtype and strides.
inline double load(const TensorDesc& tensor, int64_t index) {
  return load_element(tensor.dtype, tensor.data, offset_of(tensor, shape_of(tensor), index));
}

/// Rounds `value` and stores it at a row-major position of a tensor in host memory.
inline void store(const TensorDesc& tensor, int64_t index, double value) {
  store_element(tensor.dtype, tensor.data, offset_of(tensor, shape_of(tensor), index), value);
}

}  // namespace aicf::base
