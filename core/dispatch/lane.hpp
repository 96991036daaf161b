// One thread's own view of a context, which lets a cached call share nothing with other threads.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/dispatch/graph_hold.hpp"
#include "core/dispatch/janitor.hpp"
#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/workspace.hpp"
#include "core/registry.hpp"

namespace aicf::core {

/// Where a launch goes. A handle may be reused after its stream is destroyed, but an id never is.
struct Destination {
  const Device* device;
  uint64_t stream_id;

  bool operator==(const Destination&) const = default;
};

/// Whoever has entered a lane has it alone. That is its thread, except when the thread is idle and
/// the janitor tidies for it. Nobody waits to enter: a thread whose lane is taken uses another.
class alignas(64) Lane {
 public:
  [[nodiscard]] bool try_enter() { return !entered_.exchange(true, std::memory_order_acquire); }
  void leave() { entered_.store(false, std::memory_order_release); }
  [[nodiscard]] bool is_entered() const { return entered_; }

  // These may be used without entering.

  std::atomic<bool> wants_tidying = false;
  std::atomic<uint64_t> epoch = 0;  // the context's, when the lane last caught up with it
  std::atomic<uint64_t> workspace_bytes = 0;
  std::atomic<bool> has_thread = true;
  std::atomic<bool> is_lost = false;  // its thread was inside it at a fork, and is not in the child
  std::atomic<bool> is_closed = false;

  // These are for whoever has entered.

  PlanTable plans;

  /// The plan in `plans` that last served a request that looked like this one at a glance, or null.
  [[nodiscard]] const Plan*& guess(const AicfRequest& request) {
    uint64_t glance = static_cast<unsigned char>(request.op[0]);
    glance = add_shape(glance, request.inputs, request.num_inputs);
    glance = add_shape(glance, request.outputs, request.num_outputs);
    return guesses_[glance >> (64 - kGuessBits)];
  }

  [[nodiscard]] const Registry& registry() const { return *registry_; }

  /// Takes up a registry, and lets go of the plans that were dropped.
  void catch_up(std::shared_ptr<const Registry> registry, uint64_t new_epoch);

  /// Empty if it has none for this destination.
  [[nodiscard]] Workspace use_workspace(const Destination& destination);
  void add_workspace(const Destination& destination, SharedWorkspace workspace);
  void retire_workspace(const Destination& destination, Janitor& janitor);
  /// Those not used since a call of this function at least `idle_time` ago; all, if that is zero.
  void retire_idle_workspaces(std::chrono::milliseconds idle_time, Janitor& janitor);

  /// The hold that this thread has on a stream in a capture; empty until it is assigned.
  [[nodiscard]] std::weak_ptr<GraphHold>& graph_hold(uint64_t capture_id, Stream stream);

  /// Lets go of everything, for good.
  void close(Janitor& janitor);

 private:
  struct Kept {
    Destination destination;
    SharedWorkspace workspace;
    bool used = true;
    std::chrono::steady_clock::time_point idle_since{};
  };
  struct Captured {
    uint64_t capture_id;
    Stream stream;
    std::weak_ptr<GraphHold> hold{};
  };

  static constexpr int kGuessBits = 10;

  /// Stirs in the first tensor's dtype and shape, if it can be read.
  static uint64_t add_shape(uint64_t glance, const TensorDesc* const* tensors, uint32_t count) {
    const TensorDesc* first = count != 0 && tensors != nullptr ? tensors[0] : nullptr;
    if (first == nullptr || first->struct_size < AICF_TENSOR_DESC_SIZE || first->shape == nullptr) {
      return glance;
    }
    glance = (glance + static_cast<uint64_t>(first->dtype)) * kGoldenRatio;
    for (int i = 0; i < first->ndim; ++i) {
      glance = (glance + static_cast<uint64_t>(first->shape[i])) * kGoldenRatio;
    }
    return glance;
  }

  void retire(Kept& kept, Janitor& janitor);

  std::atomic<bool> entered_ = false;
  std::shared_ptr<const Registry> registry_;
  std::array<const Plan*, 1 << kGuessBits> guesses_{};
  std::vector<Kept> workspaces_;
  std::vector<Captured> captures_;
};

/// Leaves a lane that was entered.
struct LeaveLane {
  void operator()(Lane* lane) const { lane->leave(); }
};
using EnteredLane = std::unique_ptr<Lane, LeaveLane>;

/// All the lanes of one context. A lane whose thread has ended goes to the next new thread.
class Lanes {
 public:
  Lanes();

  /// A lane of this thread's.
  [[nodiscard]] EnteredLane enter();

  [[nodiscard]] std::vector<std::shared_ptr<Lane>> all() const;
  /// The workspace in other lanes that no amount of waiting in `current` would free.
  [[nodiscard]] uint64_t stuck_bytes(const Lane& current) const;

 private:
  [[nodiscard]] EnteredLane enter_another();
  void after_fork();

  uint64_t id_;  // unlike its address, it is never reused
  mutable process::Mutex mutex_;
  std::vector<std::shared_ptr<Lane>> lanes_;
  process::Hook fork_hook_;
};

}  // namespace aicf::core
