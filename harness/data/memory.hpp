// Memory on the CPU or on a GPU, behind one interface.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace aicf::harness {

/// Frees its memory when the last owner lets go. The start is aligned to AICF_MAX_ALIGNMENT.
using Allocation = std::shared_ptr<std::byte>;

/// Every operation is ordered on its stream, and those that return data wait for it. A GPU must be
/// current. Each throws base::Error on failure.
class Memory {
 public:
  static std::unique_ptr<Memory> of(AicfDevice device);
  virtual ~Memory() = default;

  /// Throws INVALID_ARGUMENT, with the sizes, if the device has too little.
  virtual Allocation allocate(size_t bytes) = 0;
  /// `from` may be changed as soon as this returns.
  virtual void upload(std::byte* to, std::span<const std::byte> from, Stream stream) = 0;
  virtual void download(std::span<std::byte> to, const std::byte* from, Stream stream) = 0;
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes, Stream stream) = 0;
  virtual void fill(std::byte* to, std::byte value, size_t bytes, Stream stream) = 0;
  virtual void wait(Stream stream) = 0;

  /// How many of `count` consecutive elements, of 1, 2, 4 or 8 bytes each, hold only poison.
  virtual uint64_t count_poison(const std::byte* elements, size_t count, size_t element_size,
                                Stream stream) = 0;
  /// The elements at these byte offsets from `base`, one after another.
  virtual std::vector<std::byte> gather(const std::byte* base, std::span<const uint64_t> offsets,
                                        size_t element_size, Stream stream) = 0;

  /// Repeats the first `period` bytes at `data` until they fill `bytes`.
  void repeat(std::byte* data, size_t period, size_t bytes, Stream stream);
};

}  // namespace aicf::harness
