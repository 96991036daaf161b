#include "core/dispatch/gpu_pool.hpp"

#include <array>
#include <map>
#include <memory>

#include "core/model/deferred.hpp"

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
  static auto* const turnstile = new platform::SlowLock;
  static auto* const pools = new std::map<uint64_t, GpuPool>;
  const std::scoped_lock turn(*turnstile);
  return pools->try_emplace(gpu.context_id(), gpu).first->second;
}

GpuPool::GpuPool(const Device& gpu) : gpu_(&gpu) {
  constexpr platform::cuda::Result kNotSupported = 801;
  constexpr unsigned kNonBlocking = 1;
  const PoolProperties properties{.ordinal = gpu.id().index};
  const platform::cuda::Result result =
      platform::cuda::try_call("cuMemPoolCreate", &pool_, &properties);
  if (result == kNotSupported) return;
  platform::cuda::check(result, "making a memory pool");
  platform::cuda::call("cuStreamCreate", &stream_, kNonBlocking);
}

void* GpuPool::allocate(uint64_t size) const {
  void* memory = nullptr;
  const platform::cuda::Result result =
      pool_ != nullptr
          ? platform::cuda::try_call("cuMemAllocFromPoolAsync", &memory, size, pool_, stream_)
          : platform::cuda::driver().allocate(&memory, size);
  if (result == platform::cuda::kOutOfMemory) return nullptr;
  platform::cuda::check(result, "allocating the workspace");
  if (pool_ != nullptr) platform::cuda::call("cuStreamSynchronize", stream_);
  return memory;
}

void GpuPool::free(void* memory) const {
  if (pool_ == nullptr) {
    return deferred::add(
        std::shared_ptr<void>(memory, [gpu = gpu_, id = gpu_->context_id()](void* unused) {
          if (gpu->has_context(id)) platform::cuda::driver().free(unused);
        }));
  }
  platform::cuda::call("cuMemFreeAsync", memory, stream_);
  platform::cuda::call("cuStreamSynchronize",
                       stream_);  // at which the pool releases what it does not use
}

}  // namespace aicf::core
