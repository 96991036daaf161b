// Does a context's slow housekeeping off the call path, and never stalls another thread's launches.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "core/dispatch/fence.hpp"
#include "platform/process.hpp"

namespace aicf::core {

/// Its thread exists only while there is something to do. Plans and graphs share ownership of it,
/// since they may outlive their context.
class Reclaimer : public std::enable_shared_from_this<Reclaimer> {
 public:
  /// After a `wake`, `chore` runs on each tick until it returns false.
  Reclaimer(std::chrono::milliseconds tick, std::function<bool()> chore);

  /// Lets go of an object later, and not before its last use has finished. Ending the object must
  /// not wait for a GPU. This makes no CUDA call, so that the driver's own threads may call it.
  void retire(std::shared_ptr<const void> object, std::unique_ptr<Fence> last_use = {}) noexcept;

  void wake() noexcept;

  enum class Unfinished { kLeave, kAwait };
  /// Lets go of what was retired, on this thread.
  void collect(Unfinished unfinished = Unfinished::kLeave) noexcept;
  /// The same, but only if retirements are outrunning the reclaimer's thread. It bounds the
  /// backlog.
  void collect_if_behind() noexcept;

  /// Ends the chore, and collects all that `let_go` retires. What comes later is still taken care
  /// of.
  void close(const std::function<void()>& let_go) noexcept;
  [[nodiscard]] bool is_closed() const { return closed_; }
  /// For the program's call that ends the context, or a plan that outlived it.
  void leave_nothing_behind() noexcept;

  /// Whether that must free all that is deferred, as some plugin of the context needs.
  std::atomic<bool> frees_deferred = false;

  /// `collect_if_behind` acts on a backlog of this many objects.
  static constexpr size_t kMaxBacklog = 4096;

 private:
  struct Retired {
    std::shared_ptr<const void> object;
    std::unique_ptr<Fence> last_use;
  };

  void work();
  void collect_batch(Unfinished unfinished);
  [[nodiscard]] bool do_chore();
  [[nodiscard]] size_t backlog_size() const;

  std::chrono::milliseconds tick_;
  std::function<bool()> chore_;
  std::atomic<bool> closed_ = false;
  platform::SlowLock chore_turn_;
  platform::SlowLock collect_turn_;

  mutable platform::Mutex mutex_;
  std::vector<Retired> backlog_;
  std::atomic<uint32_t> thread_generation_ = 0;  // of the process that it runs in, or else 0
  std::atomic<bool> woken_ = false;
};

}  // namespace aicf::core
