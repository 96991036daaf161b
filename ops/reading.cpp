#include "ops/reading.hpp"

#include <cstring>

namespace aicf::ops {
namespace {

template <class T>
double load(const void* data, int64_t offset) {
  T element;
  std::memcpy(&element, static_cast<const T*>(data) + offset, sizeof element);
  return static_cast<double>(element);
}

}  // namespace

void read_line(const TensorDesc& tensor, int64_t offset, int64_t stride, std::span<double> values) {
  sdk::visit_dtype(tensor.dtype, [&]<class T>(T) {
    for (double& value : values) {
      value = load<T>(tensor.data, offset);
      offset += stride;
    }
  });
}

ElementReader::ElementReader(const TensorDesc& tensor, std::span<const int64_t> shape)
    : tensor_(&tensor), shape_(shape), stride_(sdk::broadcast_stride(tensor, 1)) {
  sdk::visit_dtype(tensor.dtype, [&]<class T>(T) { load_ = load<T>; });
}

void ElementReader::seek(int64_t index) {
  const int64_t row_length = shape_.empty() ? 1 : shape_.back();
  row_begin_ = index - index % row_length;
  row_end_ = row_begin_ + row_length;
  row_offset_ = sdk::offset_of(*tensor_, shape_, row_begin_);
}

Rows::Rows(const TensorDesc& tensor, int axis) : tensor_(&tensor) {
  if (tensor.ndim == 0) return;
  length_ = tensor.shape[axis];
  stride_ = sdk::broadcast_stride(tensor, tensor.ndim - axis);
  for (int later = axis + 1; later < tensor.ndim; ++later) inner_ *= tensor.shape[later];
}

void Rows::read(int64_t row, int64_t first, std::span<double> values) const {
  const int64_t start = row / inner_ * inner_ * length_ + row % inner_;
  const int64_t offset = sdk::offset_of(*tensor_, sdk::shape_of(*tensor_), start);
  read_line(*tensor_, offset + first * stride_, stride_, values);
}

std::vector<double> Rows::read(int64_t row) const {
  std::vector<double> values(static_cast<size_t>(length_));
  read(row, 0, values);
  return values;
}

}  // namespace aicf::ops
