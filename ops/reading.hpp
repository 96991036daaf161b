// Reads host tensors as doubles, fast enough for references.
#pragma once

#include <aicf/sdk/tensor.hpp>
#include <span>
#include <vector>

namespace aicf::ops {

/// Fills `values` with the elements at `offset`, `offset + stride` and so on.
void read_line(const TensorDesc& tensor, int64_t offset, int64_t stride, std::span<double> values);

/// Reads a tensor, broadcast to a shape, at row-major positions. Those in one row come cheaply.
class ElementReader {
 public:
  ElementReader(const TensorDesc& tensor, std::span<const int64_t> shape);

  double operator()(int64_t index) {
    if (index < row_begin_ || index >= row_end_) seek(index);
    return load_(tensor_->data, row_offset_ + (index - row_begin_) * stride_);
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

}  // namespace aicf::ops
