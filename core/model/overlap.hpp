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
/// no machine can address. The lengths are not negative. Of a pre-packed tensor it is the first
/// byte, so take a ByteView of one whose size is known.
std::optional<Extent> extent_of(const TensorDesc& tensor);

/// A pre-packed tensor of this size as a vector of bytes. With a size of 0, the tensor as it is.
class ByteView {
 public:
  ByteView(const TensorDesc& tensor, uint64_t size)
      : view_(tensor), length_(static_cast<int64_t>(size)) {
    if (size == 0) return;
    view_.dtype = AICF_U8;
    view_.format = AICF_FORMAT_STRIDED;
    view_.ndim = 1;
    view_.shape = &length_;
    view_.stride = &stride_;
  }
  ByteView(const ByteView&) = delete;
  ByteView& operator=(const ByteView&) = delete;

  [[nodiscard]] const TensorDesc& get() const { return view_; }

 private:
  TensorDesc view_;
  int64_t length_;
  int64_t stride_ = 1;
};

// These take tensors that have an extent. They are exact, and so allow views that interleave, such
// as two column slices of a matrix. Strides too tangled to settle quickly count as overlapping.

bool overlaps_itself(const TensorDesc& tensor);
bool overlap(const TensorDesc& a, const TensorDesc& b);

}  // namespace aicf::core
