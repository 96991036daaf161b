#include "core/cuda/capture.hpp"

#include <aicf/sdk/call.hpp>
#include <memory>

#include "core/platform/process.hpp"

namespace aicf::core::cuda {
namespace {

void run_and_delete(void* function) noexcept {
  if (process::is_exiting()) return process::abandon(function);
  const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(function));
  (*owned)();
}

}  // namespace

Capture::Capture(Stream stream) {
  constexpr int kActive = 1;
  int status = 0;
  call("cuStreamGetCaptureInfo_v2", stream, &status, &id_, &graph_, Handle{}, Handle{});
  if (status != kActive) {
    throw sdk::Error(AICF_ERROR, "an earlier error has invalidated the stream's capture");
  }
}

void Capture::when_destroyed(std::function<void()> function) const {
  constexpr unsigned kNoDestructorSync = 1;
  constexpr unsigned kMoveReference = 1;
  auto owned = std::make_unique<std::function<void()>>(std::move(function));
  Handle object = nullptr;
  call("cuUserObjectCreate", &object, owned.get(), &run_and_delete, 1U, kNoDestructorSync);
  [[maybe_unused]] const void* now_the_objects = owned.release();

  const Result result = try_call("cuGraphRetainUserObject", graph_, object, 1U, kMoveReference);
  if (result != kSuccess) try_call("cuUserObjectRelease", object, 1U);
  check(result, "tying a plan to the graph");
}

}  // namespace aicf::core::cuda
