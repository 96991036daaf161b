// One-shot calls: from a request to its plan, its workspace and the launch.
//
// A call looks for its plan in its thread cache, first by guessing and then by key, and failing
// that in the cache that all threads share. Only that last step writes to anything that another
// thread reads. When plans are dropped or the registry is replaced, the epoch moves on, and each
// thread cache catches up at its next call.
#pragma once

#include <aicf/aicf.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/dispatch/explicit_plan.hpp"
#include "core/dispatch/outgoing.hpp"
#include "core/dispatch/plan_cache.hpp"
#include "core/dispatch/planner.hpp"
#include "core/dispatch/thread_cache.hpp"
#include "core/dispatch/workspace_supply.hpp"

namespace aicf::core {

struct DispatchOptions {
  std::string record_file;  // empty: nothing is recorded
  std::optional<AicfAllocator> allocator;
  size_t plan_capacity;
  std::chrono::milliseconds idle_time;
};

class Dispatcher {
 public:
  Dispatcher(std::shared_ptr<const Registry> registry, const SelectionPolicy& policy,
             const DispatchOptions& options, const Log& log);
  ~Dispatcher();
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  [[nodiscard]] std::shared_ptr<const Registry> registry() const;

  /// As Context::run.
  std::string_view run(const AicfRequest& request);

  [[nodiscard]] std::unique_ptr<AicfPlan> make_explicit_plan(const AicfRequest& request);

  /// Drops the cached plans of a class (of all, for "") whose variant would no longer be chosen.
  void reconsider(const std::string& class_key);
  /// Drops those whose variant has been barred. It may be called while a plan is being made.
  void drop_barred();

  /// Gives workspace for the one launch that is about to be enqueued on this thread, or null to
  /// leave that to the context. It may throw. It suits a pool that orders reuse on the stream. In
  /// a capture, whose id it is told, the memory must be the graph's for as long as that lives.
  using WorkspaceLender = void* (*)(uint64_t size, std::optional<uint64_t> capture_id);
  /// Before the first call.
  void borrow_workspace_from(WorkspaceLender lender) { lender_ = lender; }

  /// Runs `function` once in each forked child, on the thread of its first call, as to start a
  /// thread again. It must not throw or make a call. Add it before the first call.
  void at_first_call_after_fork(std::function<void()> function) {
    after_fork_.add(std::move(function));
  }

  /// Replaces the registry, and the cached plans that this affects. Each call that starts after it
  /// has returned gets the new ones.
  void publish(std::shared_ptr<const Registry> next);

  /// As aicf_free_unused.
  void free_unused();

  [[nodiscard]] const Counters& counters() const { return planner_.counters(); }
  [[nodiscard]] size_t cached_plans() const { return cache_.size(); }
  [[nodiscard]] uint64_t workspace_bytes() const { return workspaces_.pool()->bytes_held(); }

 private:
  std::string_view run_by_key(ThreadCache& local, const AicfRequest& request);
  std::string_view run_after_reset(ThreadCache& local, const AicfRequest& request);
  std::string_view launch(ThreadCache& local, ReadyCall& call, const AicfRequest& request);
  void launch_on_stream(ThreadCache& local, ReadyCall& call, Stream stream);
  void launch_in_capture(ThreadCache& local, ReadyCall& call, Stream stream);
  void note_plugins_of(const Registry& registry);

  [[nodiscard]] bool is_behind(const ThreadCache& local) const {
    return local.epoch.load(std::memory_order_relaxed) != epoch_.load(std::memory_order_acquire);
  }
  [[nodiscard]] std::vector<SharedPlan> successors_under(const Registry& next);
  void tidy(ThreadCache& local);
  bool do_chores();

  alignas(64) std::atomic<uint64_t> epoch_ = 1;
  ThreadCaches thread_caches_;
  OutgoingPlugins outgoing_;
  std::unique_ptr<Recorder> recorder_;
  std::shared_ptr<Reclaimer> reclaimer_;
  WorkspaceSupply workspaces_;
  WorkspaceLender lender_ = nullptr;
  Planner planner_;
  PlanCache cache_;
  platform::SlowLock rethink_turn_;  // of those who change what selection would choose
  mutable platform::Mutex registry_mutex_;
  std::shared_ptr<const Registry> registry_;
  platform::AfterFork after_fork_;
};

}  // namespace aicf::core
