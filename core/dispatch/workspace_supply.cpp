#include "core/dispatch/workspace_supply.hpp"

#include <fmt/core.h>

#include <aicf/sdk/call.hpp>
#include <thread>

#include "core/cuda/driver.hpp"
#include "core/deferred.hpp"

namespace aicf::core {
namespace {

using namespace std::chrono_literals;

Destination destination_of(const Device& device, Stream stream) {
  unsigned long long id = 0;
  if (device.is_gpu()) cuda::check(cuda::driver().stream_get_id(stream, &id), "reading the stream");
  return {&device, device.context_id(), id};
}

struct Leave {
  void operator()(std::atomic<int>* count) const { --*count; }
};

}  // namespace

Lease WorkspaceSupply::for_stream(Lane& lane, const Device& device, Stream stream, uint64_t size) {
  const Destination destination = destination_of(device, stream);
  const Lease kept = lane.use_workspace(destination);
  if (kept.workspace.size >= size) return kept;
  lane.retire_workspace(destination, *janitor_);
  lane.add_workspace(destination, allocate(lane, device, stream, size, kept.workspace.size));
  janitor_->wake();
  return lane.use_workspace(destination);
}

SharedWorkspace WorkspaceSupply::allocate(Lane& lane, const Device& device, Stream stream,
                                          uint64_t size, uint64_t outgrown) {
  if (waiting_ == 0) {
    // Growing by half at least, a need that creeps upward costs few allocations.
    const uint64_t roomy = std::max(size, outgrown + outgrown / 2);
    if (auto attempt = pool_->try_allocate(device.whole(), roomy, stream); attempt.workspace) {
      return std::move(attempt.workspace);
    }
  }
  return wait_for_room(lane, device, stream, size);
}

SharedWorkspace WorkspaceSupply::wait_for_room(Lane& lane, const Device& device, Stream stream,
                                               uint64_t size) {
  lane.retire_idle_workspaces(0ms, *janitor_);
  const bool others_came_first = waiting_++ != 0;
  const std::unique_ptr<std::atomic<int>, Leave> counted(&waiting_);
  if (others_came_first) std::this_thread::sleep_for(200us);

  while (true) {
    take_back_all(&lane);
    WorkspacePool::Attempt attempt = pool_->try_allocate(device.whole(), size, stream);
    if (attempt.failure == WorkspacePool::Failure::kOutOfMemory && device.is_gpu()) {
      deferred::free_all();  // a stall is better than a failure
      attempt = pool_->try_allocate(device.whole(), size, stream);
    }
    if (attempt.workspace) return std::move(attempt.workspace);
    if (attempt.failure == WorkspacePool::Failure::kOutOfMemory) {
      throw sdk::Error(AICF_ERROR, fmt::format("{} has no memory left for {} bytes of workspace",
                                               device.name(), size));
    }
    const uint64_t stuck = pool_->bytes_in_graphs + lanes_->stuck_bytes(lane);
    if (stuck + size > pool_->limit()) {
      throw sdk::Error(
          AICF_ERROR, fmt::format("the call needs {} bytes of workspace, but graphs and unfinished "
                                  "calls hold {} of the limit of {}",
                                  size, stuck, pool_->limit()));
    }
    std::this_thread::sleep_for(100us);
  }
}

void WorkspaceSupply::take_back_all(const Lane* own) {
  for (const auto& lane : lanes_->all()) {
    if (lane.get() == own || lane->workspace_bytes == 0) continue;
    if (lane->try_enter()) {
      EnteredLane(lane.get())->retire_idle_workspaces(0ms, *janitor_);
    } else {
      lane->wants_tidying = true;
    }
  }
  janitor_->collect(Janitor::Unfinished::kAwait);
}

void WorkspaceSupply::trim(Lane& lane) {
  lane.retire_idle_workspaces(waiting_ != 0 ? 0ms : idle_time_, *janitor_);
}

}  // namespace aicf::core
