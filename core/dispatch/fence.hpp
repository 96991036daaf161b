// Tells when the work on a stream has finished, without stalling any other thread.
#pragma once

#include <aicf/abi.h>

#include <cstdint>

#include "core/model/device.hpp"

namespace aicf::core {

/// A CUDA event. It stays good after its stream is destroyed, and is safe to use after a reset.
class Fence {
 public:
  explicit Fence(const Device& gpu);
  ~Fence();
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;

  /// Moves it behind all that is queued on a stream that is not capturing.
  void record(Stream stream) const { platform::cuda::driver().record_event(event_, stream); }

  [[nodiscard]] bool has_passed() const {
    return apply("cuEventQuery") != platform::cuda::kNotReady;
  }
  void wait() const { apply("cuEventSynchronize"); }

 private:
  platform::cuda::Result apply(const char* entry_point) const noexcept;

  const Device* gpu_;
  uint64_t context_id_ = 0;
  platform::cuda::Handle event_ = nullptr;
};

}  // namespace aicf::core
