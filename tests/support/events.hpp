// What only tests ask of a CUDA event.
#pragma once

#include "platform/cuda/objects.hpp"

namespace aicf::test {

/// Makes the stream wait for the work before the event's last `record`.
inline void wait_on(Stream stream, const platform::cuda::Event& event) {
  platform::cuda::call("cuStreamWaitEvent", stream, event.get(), 0U);
}

inline bool has_happened(const platform::cuda::Event& event) {
  const platform::cuda::Result result = platform::cuda::try_call("cuEventQuery", event.get());
  if (result != platform::cuda::kNotReady) platform::cuda::check(result, "cuEventQuery");
  return result == platform::cuda::kSuccess;
}

}  // namespace aicf::test
