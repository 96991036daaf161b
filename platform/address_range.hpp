// Address space that has memory only where it is asked for: for guard pages, and for tensors far
// larger than the memory that they take.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <memory>

namespace aicf::platform {

/// Touching a part that was not opened is a fault. Each function throws base::Error if the system
/// lacks memory or address space. A GPU must be current, for the destructor too.
class AddressRange {
 public:
  /// A multiple of the page size of any host. A range starts and ends on a page.
  static constexpr size_t kPage = size_t{64} << 10;

  static std::unique_ptr<AddressRange> of(AicfDevice device, size_t bytes);
  virtual ~AddressRange() = default;

  [[nodiscard]] virtual std::byte* data() const = 0;
  /// Gives these bytes memory of their own.
  virtual void open(size_t offset, size_t bytes) = 0;
  /// Makes all else in these bytes usable, though what is written there need not last. On the CPU
  /// it takes memory as it is written, and on a GPU it all shares one small block.
  virtual void open_as_scratch(size_t offset, size_t bytes) = 0;
};

}  // namespace aicf::platform
