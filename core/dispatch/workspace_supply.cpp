#include "core/dispatch/workspace_supply.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <thread>

#include "core/model/deferred.hpp"
#include "platform/cuda/driver.hpp"

namespace aicf::core {
namespace {

using namespace std::chrono_literals;

Destination destination_of(const Device& device, Stream stream) {
  unsigned long long id = 0;
  if (device.is_gpu())
    platform::cuda::check(platform::cuda::driver().stream_get_id(stream, &id),
                          "reading the stream");
  return {&device, device.context_id(), id};
}

struct Leave {
  void operator()(std::atomic<int>* count) const { --*count; }
};

}  // namespace

Lease WorkspaceSupply::for_stream(ThreadCache& local, const Device& device, Stream stream,
                                  uint64_t size) {
  const Destination destination = destination_of(device, stream);
  const Lease kept = local.use_workspace(destination);
  if (kept.workspace.size >= size) return kept;
  local.retire_workspace(destination, *reclaimer_);
  local.add_workspace(destination, allocate(local, device, stream, size, kept.workspace.size));
  reclaimer_->wake();
  return local.use_workspace(destination);
}

SharedWorkspace WorkspaceSupply::allocate(ThreadCache& local, const Device& device, Stream stream,
                                          uint64_t size, uint64_t outgrown) {
  if (waiting_ == 0) {
    // Growing by half at least, a need that creeps upward costs few allocations.
    const uint64_t roomy = std::max(size, outgrown + outgrown / 2);
    if (auto attempt = pool_->try_allocate(device.whole(), roomy, stream); attempt.workspace) {
      return std::move(attempt.workspace);
    }
  }
  return wait_for_room(local, device, stream, size);
}

SharedWorkspace WorkspaceSupply::wait_for_room(ThreadCache& local, const Device& device,
                                               Stream stream, uint64_t size) {
  local.retire_idle_workspaces(0ms, *reclaimer_);
  const bool others_came_first = waiting_++ != 0;
  const std::unique_ptr<std::atomic<int>, Leave> counted(&waiting_);
  if (others_came_first) std::this_thread::sleep_for(200us);

  while (true) {
    take_back_all(&local);
    WorkspacePool::Attempt attempt = pool_->try_allocate(device.whole(), size, stream);
    if (attempt.failure == WorkspacePool::Failure::kOutOfMemory && device.is_gpu()) {
      deferred::free_all();  // a stall is better than a failure
      attempt = pool_->try_allocate(device.whole(), size, stream);
    }
    if (attempt.workspace) return std::move(attempt.workspace);
    if (attempt.failure == WorkspacePool::Failure::kOutOfMemory) {
      throw base::Error(AICF_ERROR, fmt::format("{} has no memory left for {} bytes of workspace",
                                                device.name(), size));
    }
    const uint64_t stuck = pool_->bytes_in_graphs + thread_caches_->stuck_bytes(local);
    if (stuck + size > pool_->limit()) {
      throw base::Error(
          AICF_ERROR, fmt::format("the call needs {} bytes of workspace, but graphs and unfinished "
                                  "calls hold {} of the limit of {}",
                                  size, stuck, pool_->limit()));
    }
    std::this_thread::sleep_for(100us);
  }
}

void WorkspaceSupply::take_back_all(const ThreadCache* own) {
  for (const auto& local : thread_caches_->all()) {
    if (local.get() == own || local->workspace_bytes == 0) continue;
    if (local->try_enter()) {
      EnteredCache(local.get())->retire_idle_workspaces(0ms, *reclaimer_);
    } else {
      local->wants_tidying = true;
    }
  }
  reclaimer_->collect(Reclaimer::Unfinished::kAwait);
}

void WorkspaceSupply::trim(ThreadCache& local) {
  local.retire_idle_workspaces(waiting_ != 0 ? 0ms : idle_time_, *reclaimer_);
}

}  // namespace aicf::core
