// One thread's own view of a context, which lets a cached call share nothing with other threads.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/dispatch/graph_hold.hpp"
#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/ready_call.hpp"
#include "core/dispatch/reclaimer.hpp"
#include "core/dispatch/workspace.hpp"
#include "core/model/registry.hpp"

namespace aicf::core {

/// Where a launch goes. A handle may be reused after its stream is destroyed, but an id never is.
struct Destination {
  const Device* device;  // a partition, for a green context's stream
  uint64_t context_id;
  uint64_t stream_id;

  bool operator==(const Destination&) const = default;
};

/// A workspace for one launch on a stream. On a GPU the fence must be recorded after the launch.
struct Lease {
  Workspace workspace{};
  const Fence* last_use = nullptr;
};

/// Whoever has entered it has it alone. That is its thread, except when the thread is idle and the
/// reclaimer tidies for it. Nobody waits to enter: a thread that finds its own taken uses another.
class alignas(64) ThreadCache {
 public:
  [[nodiscard]] bool try_enter() { return !entered_.exchange(true, std::memory_order_acquire); }
  void leave() { entered_.store(false, std::memory_order_release); }
  [[nodiscard]] bool is_entered() const { return entered_; }

  // These may be used without entering.

  std::atomic<bool> wants_tidying = false;
  std::atomic<uint64_t> epoch = 0;  // the context's, when this last caught up with it
  std::atomic<uint64_t> workspace_bytes = 0;
  std::atomic<bool> has_thread = true;
  std::atomic<bool> is_lost = false;  // its thread was inside it at a fork, and is not in the child
  std::atomic<bool> is_closed = false;

  // These are for whoever has entered.

  /// A program repeats its sequence of calls, so the next is most often the one that followed the
  /// last before. Returns that call with the request taken up, or null.
  [[nodiscard]] ReadyCall* guess_by_sequence(const AicfRequest& request) {
    ReadyCall* call = last_ != nullptr ? last_->successor : nullptr;
    if (call == nullptr || !call->was_made_for(request.variant) || !call->try_take(request))
        [[unlikely]] {
      return nullptr;
    }
    return last_ = call;
  }
  /// The same for the last call that looked like this one at a glance. It serves irregular orders,
  /// and calls with several successors, at under half the cost of a key.
  [[nodiscard]] ReadyCall* guess_by_looks(const AicfRequest& request);

  /// Null if it has no plan of this key.
  [[nodiscard]] ReadyCall* find(const CallKey& key, const AicfRequest& request);
  ReadyCall& add(SharedPlan plan, const AicfRequest& request);

  [[nodiscard]] const Registry& registry() const { return *registry_; }

  /// Takes up a registry, and lets go of the plans that were dropped.
  void catch_up(std::shared_ptr<const Registry> registry, uint64_t new_epoch);

  /// Empty if it has none for this destination.
  [[nodiscard]] Lease use_workspace(const Destination& destination);
  void add_workspace(const Destination& destination, SharedWorkspace workspace);
  void retire_workspace(const Destination& destination, Reclaimer& reclaimer);
  /// Those not used since a call of this function at least `idle_time` ago; all, if that is zero.
  void retire_idle_workspaces(std::chrono::milliseconds idle_time, Reclaimer& reclaimer);

  /// The hold that this thread has on a stream in a capture; empty until it is assigned.
  [[nodiscard]] std::weak_ptr<GraphHold>& graph_hold(uint64_t capture_id, Stream stream);

  /// Lets go of everything, for good.
  void close(Reclaimer& reclaimer);

 private:
  struct Kept {
    Destination destination;
    SharedWorkspace workspace;
    std::unique_ptr<Fence> last_use;
    bool used = true;
    std::chrono::steady_clock::time_point idle_since{};
  };
  struct Captured {
    uint64_t capture_id;
    Stream stream;
    std::weak_ptr<GraphHold> hold{};
  };

  static constexpr int kGlanceBits = 10;

  [[nodiscard]] ReadyCall*& lookalike_of(const AicfRequest& request);
  ReadyCall& follow_last(ReadyCall& call);
  void retire(Kept& kept, Reclaimer& reclaimer);

  std::atomic<bool> entered_ = false;
  ReadyCall* last_ = nullptr;
  std::shared_ptr<const Registry> registry_;
  PlanTable plans_;
  std::unordered_map<const DispatchPlan*, ReadyCall> calls_;
  std::vector<Kept> workspaces_;
  std::vector<Captured> captures_;
  std::array<ReadyCall*, 1 << kGlanceBits> lookalikes_{};
};

/// Leaves a thread cache that was entered.
struct LeaveCache {
  void operator()(ThreadCache* local) const { local->leave(); }
};
using EnteredCache = std::unique_ptr<ThreadCache, LeaveCache>;

/// All the thread caches of one context. One whose thread has ended goes to the next new thread.
class ThreadCaches {
 public:
  ThreadCaches();

  /// One of this thread's.
  [[nodiscard]] EnteredCache enter() {
    const Recent recent = recent_;
    if (recent.owner_id == id_ && recent.local->try_enter()) [[likely]]
      return EnteredCache(recent.local);
    return enter_another();
  }

  [[nodiscard]] std::vector<std::shared_ptr<ThreadCache>> all() const;
  /// The workspace in other thread caches that no amount of waiting in `current` would free.
  [[nodiscard]] uint64_t stuck_bytes(const ThreadCache& current) const;

 private:
  struct Recent {
    uint64_t owner_id;
    ThreadCache* local;
  };

  [[nodiscard]] EnteredCache enter_another();
  [[nodiscard]] EnteredCache adopt_or_make();
  void after_fork();

  static constinit thread_local Recent recent_;  // the one that this thread entered last
  uint64_t id_;                                  // unlike its address, it is never reused
  mutable platform::Mutex mutex_;
  std::vector<std::shared_ptr<ThreadCache>> thread_caches_;
  platform::Hook fork_hook_;
};

}  // namespace aicf::core
