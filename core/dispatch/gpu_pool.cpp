#include "core/dispatch/gpu_pool.hpp"

#include <array>
#include <map>
#include <memory>

#include "core/deferred.hpp"

namespace aicf::core {
namespace {

/// A CUmemPoolProps for plain device memory.
struct alignas(8) PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int ordinal = 0;
  std::array<std::byte, 72> rest{};
};

}  // namespace

const GpuPool& GpuPool::of(const Device& gpu) {
  static auto* const turnstile = new process::Turnstile;
  static auto* const pools = new std::map<uint64_t, GpuPool>;
  const std::scoped_lock turn(*turnstile);
  return pools->try_emplace(gpu.context_id(), gpu).first->second;
}

GpuPool::GpuPool(const Device& gpu) : gpu_(&gpu) {
  constexpr cuda::Result kNotSupported = 801;
  constexpr unsigned kNonBlocking = 1;
  const PoolProperties properties{.ordinal = gpu.id().index};
  const cuda::Result result = cuda::try_call("cuMemPoolCreate", &pool_, &properties);
  if (result == kNotSupported) return;
  cuda::check(result, "making a memory pool");
  cuda::call("cuStreamCreate", &stream_, kNonBlocking);
}

void* GpuPool::allocate(uint64_t size) const {
  void* memory = nullptr;
  const cuda::Result result =
      pool_ != nullptr ? cuda::try_call("cuMemAllocFromPoolAsync", &memory, size, pool_, stream_)
                       : cuda::driver().allocate(&memory, size);
  if (result == cuda::kOutOfMemory) return nullptr;
  cuda::check(result, "allocating the workspace");
  if (pool_ != nullptr) cuda::call("cuStreamSynchronize", stream_);
  return memory;
}

void GpuPool::free(void* memory) const {
  if (pool_ == nullptr) {
    return deferred::add(
        std::shared_ptr<void>(memory, [gpu = gpu_, id = gpu_->context_id()](void* unused) {
          if (gpu->has_context(id)) cuda::driver().free(unused);
        }));
  }
  cuda::call("cuMemFreeAsync", memory, stream_);
  cuda::call("cuStreamSynchronize", stream_);  // at which the pool releases what it does not use
}

}  // namespace aicf::core
