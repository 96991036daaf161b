#include "core/dispatch/workspace.hpp"

#include <aicf/sdk/call.hpp>
#include <new>

#include "core/cuda/driver.hpp"
#include "core/request.hpp"

namespace aicf::core {
namespace {

constexpr std::align_val_t kAlignment{AICF_MAX_ALIGNMENT};

}  // namespace

WorkspacePool::Attempt WorkspacePool::try_allocate(const Device& device, uint64_t size,
                                                   Stream stream) {
  const std::shared_ptr<Workspace> workspace(
      new Workspace, [pool = shared_from_this(), &device](const Workspace* dead) {
        pool->free(device, *dead);
        delete dead;
      });
  if (!reserve(size)) return {nullptr, Failure::kOverLimit};
  workspace->size = size;
  workspace->data = allocate(device, size, stream);
  if (workspace->data == nullptr) return {nullptr, Failure::kOutOfMemory};
  if (alignment_of(workspace->data) != AICF_MAX_ALIGNMENT) {
    throw sdk::Error(AICF_ERROR, "the context's allocator gave memory not aligned to 256 bytes");
  }
  return {workspace};
}

bool WorkspacePool::reserve(uint64_t size) {
  uint64_t held = held_;
  do {
    if (size > limit_ - held) return false;
  } while (!held_.compare_exchange_weak(held, held + size));
  return true;
}

void* WorkspacePool::allocate(const Device& device, uint64_t size, Stream stream) const {
  const RelaxedDeviceScope scope(device);
  if (allocator_) return allocator_->allocate(allocator_->self, device.id(), size, stream);
  if (!device.is_gpu()) return ::operator new(size, kAlignment, std::nothrow);
  void* memory = nullptr;
  const cuda::Result result = cuda::driver().allocate(&memory, size);
  if (result == cuda::kOutOfMemory) return nullptr;
  cuda::check(result, "allocating the workspace");
  return memory;
}

void WorkspacePool::free(const Device& device, const Workspace& workspace) noexcept {
  // In a forked child the GPU cannot be made current, and its memory is left to the parent.
  sdk::guarded(nullptr, 0, [&] {
    if (workspace.data == nullptr) return;
    const RelaxedDeviceScope scope(device);
    if (allocator_) {
      allocator_->deallocate(allocator_->self, device.id(), workspace.data, workspace.size);
    } else if (device.is_gpu()) {
      cuda::driver().free(workspace.data);
    } else {
      ::operator delete(workspace.data, kAlignment);
    }
  });
  held_ -= workspace.size;
}

}  // namespace aicf::core
