// A tensor seen as a batch of strided matrices.
#pragma once

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/tensor.hpp>

namespace aicf::sdk {

/// A batch of matrices. A stride is 0 where the operand broadcasts or the length is 1.
struct Matrix {
  void* data = nullptr;
  AicfDtype dtype = AICF_DTYPE_NONE;  // none: the operand is absent
  uint32_t alignment = AICF_MAX_ALIGNMENT;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t batches = 1;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_stride = 0;

  [[nodiscard]] bool present() const { return dtype != AICF_DTYPE_NONE; }
  /// Whether the elements of a row are next to each other.
  [[nodiscard]] bool row_major() const { return column_stride == 1 || columns == 1; }
  [[nodiscard]] bool column_major() const { return row_stride == 1 || rows == 1; }

  /// Whether it is row-major, with every row starting at a multiple of `bytes`.
  [[nodiscard]] bool rows_aligned_to(int bytes) const {
    const int size = dtype_size(dtype);
    return row_major() && alignment % bytes == 0 && row_stride * size % bytes == 0 &&
           batch_stride * size % bytes == 0;
  }

  [[nodiscard]] Matrix transposed() const {
    return {data,    dtype,         alignment,  columns,     rows,
            batches, column_stride, row_stride, batch_stride};
  }

  /// The last two dimensions of a tensor, with the one before them as the batch.
  static Matrix of(const TensorDesc& tensor) {
    return {tensor.data,
            tensor.dtype,
            tensor.alignment,
            broadcast_length(tensor, 2),
            broadcast_length(tensor, 1),
            broadcast_length(tensor, 3),
            broadcast_stride(tensor, 2),
            broadcast_stride(tensor, 1),
            broadcast_stride(tensor, 3)};
  }
};

/// An input of up to three dimensions, which may be absent. A vector is one row, and repeats.
inline Matrix matrix_of(const Call& call, uint32_t input) {
  const TensorDesc* tensor = call.optional_input(input);
  return tensor != nullptr ? Matrix::of(*tensor) : Matrix{};
}

}  // namespace aicf::sdk
