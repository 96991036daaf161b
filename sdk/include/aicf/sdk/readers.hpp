// For references: host tensors of any dtype and strides, read quickly as doubles.
#pragma once

#include <aicf/sdk/tensor.hpp>
#include <cstring>
#include <span>
#include <vector>

namespace aicf::sdk {

/// Fills `values` with the elements at `offset`, `offset + stride` and so on.
inline void read_line(const TensorDesc& tensor, int64_t offset, int64_t stride,
                      std::span<double> values);

/// Reads a tensor, broadcast to a shape, at row-major positions. Those in one row come cheaply.
class ElementReader {
 public:
  ElementReader(const TensorDesc& tensor, std::span<const int64_t> shape);

  double operator()(int64_t index) {
    if (index < row_begin_ || index >= row_end_) seek(index);
    const int64_t offset = row_offset_ + (index - row_begin_) * stride_;
    return load_ != nullptr ? load_(tensor_->data, offset)
                            : load_element(tensor_->dtype, tensor_->data, offset);
  }

 private:
  void seek(int64_t index);

  const TensorDesc* tensor_;
  std::span<const int64_t> shape_;
  double (*load_)(const void* data, int64_t offset) = nullptr;
  int64_t stride_;
  int64_t row_begin_ = 0;
  int64_t row_end_ = 0;
  int64_t row_offset_ = 0;
};

/// The rows of a tensor along one axis, numbered in the row-major order of the other axes.
class Rows {
 public:
  Rows(const TensorDesc& tensor, int axis);

  [[nodiscard]] int64_t length() const { return length_; }
  /// The row that holds the element at a row-major position.
  [[nodiscard]] int64_t row_of(int64_t index) const {
    return index / (inner_ * length_) * inner_ + index % inner_;
  }
  /// Fills `values` with a row's elements from `first` on.
  void read(int64_t row, int64_t first, std::span<double> values) const;
  [[nodiscard]] std::vector<double> read(int64_t row) const;

 private:
  const TensorDesc* tensor_;
  int64_t length_ = 1;
  int64_t stride_ = 0;
  int64_t inner_ = 1;  // the product of the lengths after the axis
};

namespace detail {

template <class T>
double load_as(const void* data, int64_t offset) {
  T element;
  std::memcpy(&element, static_cast<const T*>(data) + offset, sizeof element);
  return static_cast<double>(element);
}

}  // namespace detail

inline void read_line(const TensorDesc& tensor, int64_t offset, int64_t stride,
                      std::span<double> values) {
  if (dtype_size(tensor.dtype) == 0) {
    for (double& value : values) {
      value = load_element(tensor.dtype, tensor.data, offset);
      offset += stride;
    }
  }
  visit_dtype(tensor.dtype, [&]<class T>(T) {
    for (double& value : values) {
      value = detail::load_as<T>(tensor.data, offset);
      offset += stride;
    }
  });
}

inline ElementReader::ElementReader(const TensorDesc& tensor, std::span<const int64_t> shape)
    : tensor_(&tensor), shape_(shape), stride_(broadcast_stride(tensor, 1)) {
  visit_dtype(tensor.dtype, [&]<class T>(T) { load_ = detail::load_as<T>; });
}

inline void ElementReader::seek(int64_t index) {
  const int64_t row_length = shape_.empty() ? 1 : shape_.back();
  row_begin_ = index - index % row_length;
  row_end_ = row_begin_ + row_length;
  row_offset_ = offset_of(*tensor_, shape_, row_begin_);
}

inline Rows::Rows(const TensorDesc& tensor, int axis) : tensor_(&tensor) {
  if (tensor.ndim == 0) return;
  length_ = tensor.shape[axis];
  stride_ = broadcast_stride(tensor, tensor.ndim - axis);
  for (int later = axis + 1; later < tensor.ndim; ++later) inner_ *= tensor.shape[later];
}

inline void Rows::read(int64_t row, int64_t first, std::span<double> values) const {
  const int64_t start = row / inner_ * inner_ * length_ + row % inner_;
  const int64_t offset = offset_of(*tensor_, shape_of(*tensor_), start);
  read_line(*tensor_, offset + first * stride_, stride_, values);
}

inline std::vector<double> Rows::read(int64_t row) const {
  std::vector<double> values(static_cast<size_t>(length_));
  read(row, 0, values);
  return values;
}

}  // namespace aicf::sdk
