// Finds each launch its workspace, and makes room for it under the limit.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "core/dispatch/reclaimer.hpp"
#include "core/dispatch/thread_cache.hpp"
#include "core/dispatch/workspace.hpp"

namespace aicf::core {

/// Each function takes a thread cache that the caller has entered, and needs the device current.
class WorkspaceSupply {
 public:
  WorkspaceSupply(std::shared_ptr<WorkspacePool> pool, const ThreadCaches& locals,
                  Reclaimer& reclaimer, std::chrono::milliseconds idle_time)
      : pool_(std::move(pool)),
        thread_caches_(&locals),
        reclaimer_(&reclaimer),
        idle_time_(idle_time) {}

  [[nodiscard]] const std::shared_ptr<WorkspacePool>& pool() const { return pool_; }

  /// The one that the thread cache keeps for a stream that is not capturing, grown if need be.
  Lease for_stream(ThreadCache& local, const Device& device, Stream stream, uint64_t size);

  /// A new one, to follow one of `outgrown` bytes. If there is no room, it takes back what other
  /// threads are not using, and waits for the rest. Throws ERROR if even that cannot be enough.
  SharedWorkspace allocate(ThreadCache& local, const Device& device, Stream stream, uint64_t size,
                           uint64_t outgrown);

  /// Gives up its idle workspace, or all of it while another thread is waiting for room.
  void trim(ThreadCache& local);

  /// Frees all that no call is using, once its queued work has finished.
  void take_back_all(const ThreadCache* own = nullptr);

 private:
  SharedWorkspace wait_for_room(ThreadCache& local, const Device& device, Stream stream,
                                uint64_t size);

  std::shared_ptr<WorkspacePool> pool_;
  const ThreadCaches* thread_caches_;
  Reclaimer* reclaimer_;
  std::chrono::milliseconds idle_time_;
  std::atomic<int> waiting_ = 0;
  platform::Hook fork_hook_{platform::Hook::Event::kInForkedChild, [this] { waiting_ = 0; }};
};

}  // namespace aicf::core
