// Where a tensor's elements lie in the buffer that holds it.
#pragma once

#include <aicf/base/tensor.hpp>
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

/// The coordinates of a row-major position.
std::vector<int64_t> coordinates_of(const TensorDesc& tensor, int64_t position);

/// Such as "1.5 GiB".
std::string describe_bytes(double bytes);

}  // namespace aicf::harness
