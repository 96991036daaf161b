// What cannot be freed without stalling the GPU, kept until the program asks for that.
//
// cudaFree, cublasDestroy and unloading CUDA code all wait for the device, and other threads'
// launches wait with them. CUDA cannot say whether the device is idle without invalidating every
// capture. So no background thread ever frees these things.
#pragma once

#include <memory>

namespace aicf::core::deferred {

enum class Kind { kPlan, kOther };

/// Makes no CUDA call. Adding an object that is already there does nothing.
void add(std::shared_ptr<const void> object, Kind kind = Kind::kOther) noexcept;

/// Waits for every GPU, and lets go of all of it on this thread. Captures are not disturbed.
void free_all() noexcept;

/// The same, but only once so many of a kind have piled up that memory is the greater risk.
void free_if_too_many(Kind kind) noexcept;

}  // namespace aicf::core::deferred
