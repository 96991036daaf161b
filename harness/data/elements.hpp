// Passes over every element of a tensor in host memory. They compare bits, and convert nothing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "harness/data/buffers.hpp"

namespace aicf::harness {

/// A buffer's tensor in a copy of that buffer that starts at `base`.
TensorDesc tensor_at(const Buffer& buffer, std::byte* base);

/// Whether memory lies between the elements of its tensor.
bool has_gaps(const Buffer& buffer);

/// The two have one dtype and shape.
void copy_elements(const TensorDesc& from, const TensorDesc& to);
/// Whether they have the same bits, any NaN being as good as another.
bool same_elements(const TensorDesc& one, const TensorDesc& other);

std::optional<size_t> first_difference(std::span<const std::byte> one,
                                       std::span<const std::byte> other);
std::optional<size_t> first_other_than(std::span<const std::byte> bytes, std::byte value);

/// The offset of a byte in a copy of a buffer that is in no element, and no longer holds `fill`.
std::optional<size_t> first_stray_write(const Buffer& buffer, std::span<const std::byte> bytes,
                                        std::byte fill);

/// Positions that deserve the reference's attention in a copy of a result's buffer, up to `limit`
/// of each kind and spread evenly: elements that hold only `fill`, elements that are NaN, and, if
/// the buffer began as `before`, the rarer of those that changed and those that did not.
std::vector<int64_t> suspect_positions(const Buffer& buffer, const std::byte* base,
                                       const std::byte* before, std::byte fill, size_t limit);

}  // namespace aicf::harness
