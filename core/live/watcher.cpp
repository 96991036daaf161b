#include "core/live/watcher.hpp"

#include <aicf/sdk/call.hpp>
#include <algorithm>

#include "core/platform/process.hpp"
#include "loader/change_watch.hpp"

namespace aicf::core {
namespace {

/// When to try a failed reload again. Its cure may be no change to a watched file: a busy GPU
/// becomes free, or a library arrives that only the refused manifest names.
class Retry {
 public:
  [[nodiscard]] bool is_due() {
    if (polls_left_ == 0) return false;
    return --polls_left_ == 0;
  }

  void note(bool files_changed, bool succeeded) {
    wait_ = files_changed ? kFirstWait : std::min(2 * wait_, kLongestWait);
    polls_left_ = succeeded ? 0 : wait_;
  }

 private:
  static constexpr int kFirstWait = 10;  // in polls
  static constexpr int kLongestWait = 600;

  int wait_ = kFirstWait;
  int polls_left_ = 0;
};

thread_local bool is_watching = false;

}  // namespace

bool Watcher::is_this_thread() { return is_watching; }

Watcher::Watcher(Context& context) : context_(&context) { start(); }

void Watcher::start() {
  thread_ = std::make_unique<Thread>();
  thread_->thread = std::thread(&Thread::watch, thread_.get(), std::ref(*context_));
  generation_ = process::generation();
}

void Watcher::restart_after_fork() try {
  process::abandon(thread_.release());
  start();
} catch (const std::system_error& error) {
  context_->log().warn(std::string("this forked process cannot watch for changes: ") +
                       error.what());
}

Watcher::~Watcher() {
  if (generation_ != process::generation()) {
    process::abandon(thread_.release());
    return;
  }
  {
    const std::scoped_lock lock(thread_->mutex);
    thread_->stopping = true;
  }
  thread_->stop.notify_one();
  thread_->thread.join();
}

void Watcher::Thread::watch(Context& context) {
  is_watching = true;
  loader::ChangeWatch changes;
  Retry retry;
  while (sleep()) {
    const process::ExitDelay delay;
    if (process::is_exiting()) return;
    bool changed = false;
    sdk::guarded(nullptr, 0, [&] { changed = changes.poll(context.watched_paths()); });
    if (!changed && !retry.is_due()) continue;
    bool succeeded = false;  // a reload logs its own failure
    sdk::guarded(nullptr, 0, [&] { succeeded = context.reload().failed.empty(); });
    retry.note(changed, succeeded);
  }
}

bool Watcher::Thread::sleep() {
  std::unique_lock lock(mutex);
  return !stop.wait_for(lock, loader::ChangeWatch::kInterval, [this] { return stopping; });
}

}  // namespace aicf::core
