#include "core/dispatch/fence.hpp"

#include <aicf/base/error.hpp>

namespace aicf::core {

// In the primary context, which outlives the green ones.
Fence::Fence(const Device& gpu) : gpu_(&gpu.whole()) {
  constexpr unsigned kDisableTiming = 2;
  const RelaxedDeviceScope scope(*gpu_);
  context_id_ = gpu_->context_id();
  platform::cuda::call("cuEventCreate", &event_, kDisableTiming);
}

Fence::~Fence() { apply("cuEventDestroy_v2"); }

platform::cuda::Result Fence::apply(const char* entry_point) const noexcept {
  platform::cuda::Result result = platform::cuda::kSuccess;
  base::guarded(nullptr, 0, [&] {
    if (!gpu_->has_context(context_id_)) return;
    const RelaxedDeviceScope scope(*gpu_);
    result = platform::cuda::try_call(entry_point, event_);
  });
  return result;
}

}  // namespace aicf::core
