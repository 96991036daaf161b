// Whether strided tensors share memory. Nothing here allocates.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <optional>

namespace aicf::core {

/// The bytes from a tensor's lowest element to the end of its highest, as offsets from `data`.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] bool empty() const { return begin == end; }
};

/// Empty if the number of elements overflows 63 bits, or if they span more than 2^56 bytes, which
/// no machine can address. The lengths are not negative. Of a pre-packed tensor, whose layout the
/// host does not know, it is the first byte.
std::optional<Extent> extent_of(const TensorDesc& tensor);

// These take tensors that have an extent. They are exact, and so allow views that interleave, such
// as two column slices of a matrix. Strides too tangled to settle quickly count as overlapping.

bool overlaps_itself(const TensorDesc& tensor);
bool overlap(const TensorDesc& a, const TensorDesc& b);

}  // namespace aicf::core
