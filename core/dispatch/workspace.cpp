#include "core/dispatch/workspace.hpp"

#include <aicf/base/error.hpp>
#include <new>

#include "core/dispatch/gpu_pool.hpp"
#include "core/model/request.hpp"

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
  workspace->context_id = device.context_id();
  workspace->data = allocate(device, size, stream);
  if (workspace->data == nullptr) return {nullptr, Failure::kOutOfMemory};
  if (alignment_of(workspace->data) != AICF_MAX_ALIGNMENT) {
    throw base::Error(AICF_ERROR, "the context's allocator gave memory not aligned to 256 bytes");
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
  if (device.is_gpu()) return GpuPool::of(device).allocate(size);
  return ::operator new(size, kAlignment, std::nothrow);
}

void WorkspacePool::free(const Device& device, const Workspace& workspace) noexcept {
  base::guarded(nullptr, 0, [&] {
    if (workspace.data == nullptr) return;
    // In a forked child the memory is the parent's. After a reset its address may be another's.
    if (device.is_gpu() && !device.has_context(workspace.context_id)) return;
    const RelaxedDeviceScope scope(device);
    if (allocator_) {
      allocator_->deallocate(allocator_->self, device.id(), workspace.data, workspace.size);
    } else if (device.is_gpu()) {
      GpuPool::of(device).free(workspace.data);
    } else {
      ::operator delete(workspace.data, kAlignment);
    }
  });
  held_ -= workspace.size;
}

}  // namespace aicf::core
