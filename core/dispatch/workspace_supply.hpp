// Finds each launch its workspace, and makes room for it under the limit.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "core/dispatch/janitor.hpp"
#include "core/dispatch/lane.hpp"
#include "core/dispatch/workspace.hpp"

namespace aicf::core {

/// Each function takes a lane that the caller has entered, and needs the device to be current.
class WorkspaceSupply {
 public:
  WorkspaceSupply(std::shared_ptr<WorkspacePool> pool, const Lanes& lanes, Janitor& janitor,
                  std::chrono::milliseconds idle_time)
      : pool_(std::move(pool)), lanes_(&lanes), janitor_(&janitor), idle_time_(idle_time) {}

  [[nodiscard]] const std::shared_ptr<WorkspacePool>& pool() const { return pool_; }

  /// The one that the lane keeps for a stream that is not capturing, grown if need be.
  Lease for_stream(Lane& lane, const Device& device, Stream stream, uint64_t size);

  /// A new one, to follow one of `outgrown` bytes. If there is no room, it takes back what other
  /// threads are not using, and waits for the rest. Throws ERROR if even that cannot be enough.
  SharedWorkspace allocate(Lane& lane, const Device& device, Stream stream, uint64_t size,
                           uint64_t outgrown);

  /// Gives up the lane's idle workspace, or all of it while another thread is waiting for room.
  void trim(Lane& lane);

  /// Frees all that no call is using, once its queued work has finished.
  void take_back_all(const Lane* own = nullptr);

 private:
  SharedWorkspace wait_for_room(Lane& lane, const Device& device, Stream stream, uint64_t size);

  std::shared_ptr<WorkspacePool> pool_;
  const Lanes* lanes_;
  Janitor* janitor_;
  std::chrono::milliseconds idle_time_;
  std::atomic<int> waiting_ = 0;
  process::Hook fork_hook_{process::Hook::Event::kInForkedChild, [this] { waiting_ = 0; }};
};

}  // namespace aicf::core
