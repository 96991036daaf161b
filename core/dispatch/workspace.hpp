// Scratch memory for launches, all under one limit.
#pragma once

#include <aicf/aicf.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/model/device.hpp"

namespace aicf::core {

/// The last owner frees it at once, so on a GPU that is the reclaimer.
struct Workspace {
  void* data = nullptr;
  uint64_t size = 0;
  uint64_t context_id = 0;  // the device's, when it was allocated
};
using SharedWorkspace = std::shared_ptr<const Workspace>;

/// Its workspaces share ownership of it.
class WorkspacePool : public std::enable_shared_from_this<WorkspacePool> {
 public:
  WorkspacePool(uint64_t limit, std::optional<AicfAllocator> allocator)
      : limit_(limit), allocator_(allocator) {}

  enum class Failure { kNone, kOverLimit, kOutOfMemory };
  struct Attempt {
    SharedWorkspace workspace{};
    Failure failure = Failure::kNone;
  };
  /// The device is current.
  Attempt try_allocate(const Device& device, uint64_t size, Stream stream);

  [[nodiscard]] uint64_t limit() const { return limit_; }
  [[nodiscard]] uint64_t bytes_held() const { return held_; }

  /// The part of `bytes_held` that live graphs hold, which waiting would not free.
  std::atomic<uint64_t> bytes_in_graphs = 0;

 private:
  [[nodiscard]] bool reserve(uint64_t size);
  [[nodiscard]] void* allocate(const Device& device, uint64_t size, Stream stream) const;
  void free(const Device& device, const Workspace& workspace) noexcept;

  uint64_t limit_;
  std::optional<AicfAllocator> allocator_;
  std::atomic<uint64_t> held_ = 0;
};

}  // namespace aicf::core
