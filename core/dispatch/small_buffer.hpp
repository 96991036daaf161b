// Scratch space that lies on the stack unless it is unusually large.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace aicf::core {

/// Its elements start uninitialised.
template <class T, size_t InlineCount>
class SmallBuffer {
 public:
  explicit SmallBuffer(size_t count) {
    if (count > InlineCount) heap_ = std::make_unique<T[]>(count);
  }

  [[nodiscard]] T* data() { return heap_ ? heap_.get() : inline_.data(); }
  [[nodiscard]] const T* data() const { return heap_ ? heap_.get() : inline_.data(); }

 private:
  std::unique_ptr<T[]> heap_;
  std::array<T, InlineCount> inline_;
};

}  // namespace aicf::core
