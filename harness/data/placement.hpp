// Where a tensor's elements lie in the buffer that holds it.
#pragma once

#include <aicf/sdk/tensor.hpp>
#include <cstddef>
#include <string>
#include <vector>

namespace aicf::harness {

/// Byte offsets in a buffer whose start is aligned to AICF_MAX_ALIGNMENT:
///
///   0 ··· guard ··· begin ··· origin ··· end ··· guard ··· size
struct Placement {
  size_t begin = 0;   ///< the lowest element
  size_t origin = 0;  ///< element (0, 0, ...), which has exactly the tensor's alignment
  size_t end = 0;     ///< just past the highest element
  size_t size = 0;

  /// Leaves at least `guard` bytes on each side. Throws if the tensor could fit in no memory.
  static Placement of(const TensorDesc& tensor, size_t guard);
};

/// Calls `visit` with the offset, in elements, of each element in row-major order.
template <class Visitor>
void for_each_offset(const TensorDesc& tensor, Visitor&& visit) {
  const int64_t count = sdk::element_count(tensor);
  const int64_t length = sdk::broadcast_length(tensor, 1);
  const int64_t stride = sdk::broadcast_stride(tensor, 1);
  for (int64_t first = 0; first < count; first += length) {
    const int64_t row = sdk::offset_of(tensor, sdk::shape_of(tensor), first);
    for (int64_t column = 0; column < length; ++column) visit(row + column * stride);
  }
}

/// The coordinates of a row-major position.
std::vector<int64_t> coordinates_of(const TensorDesc& tensor, int64_t position);

/// Such as "1.5 GiB".
std::string describe_bytes(double bytes);

}  // namespace aicf::harness
