#include "core/api/watcher.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <system_error>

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
  ticker_.start([context = context_, changes = loader::ChangeWatch(), retry = Retry()]() mutable {
    is_watching = true;
    bool changed = false;
    base::guarded(nullptr, 0, [&] { changed = changes.poll(context->watched_paths()); });
    if (!changed && !retry.is_due()) return;
    bool succeeded = false;  // a reload logs its own failure
    base::guarded(nullptr, 0, [&] { succeeded = context->reload().failed.empty(); });
    retry.note(changed, succeeded);
  });
}

void Watcher::restart_after_fork() try { start(); } catch (const std::system_error& error) {
  context_->log().warn(std::string("this forked process cannot watch for changes: ") +
                       error.what());
}

}  // namespace aicf::core
