#include "core/dispatch/fence.hpp"

#include <aicf/sdk/call.hpp>

namespace aicf::core {

// In the primary context, which outlives the green ones.
Fence::Fence(const Device& gpu) : gpu_(&gpu.whole()) {
  constexpr unsigned kDisableTiming = 2;
  const RelaxedDeviceScope scope(*gpu_);
  context_id_ = gpu_->context_id();
  cuda::call("cuEventCreate", &event_, kDisableTiming);
}

Fence::~Fence() { apply("cuEventDestroy_v2"); }

cuda::Result Fence::apply(const char* entry_point) const noexcept {
  cuda::Result result = cuda::kSuccess;
  sdk::guarded(nullptr, 0, [&] {
    if (!gpu_->has_context(context_id_)) return;
    const RelaxedDeviceScope scope(*gpu_);
    result = cuda::try_call(entry_point, event_);
  });
  return result;
}

}  // namespace aicf::core
