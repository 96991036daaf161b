#include "core/live/watcher.hpp"

#include <aicf/sdk/call.hpp>

#include "core/platform/process.hpp"
#include "loader/change_watch.hpp"

namespace aicf::core {

Watcher::Watcher(Context& context)
    : generation_(process::generation()), thread_(std::make_unique<Thread>()) {
  thread_->thread = std::thread(&Thread::watch, thread_.get(), std::ref(context));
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
  loader::ChangeWatch changes;
  while (sleep()) {
    const process::ExitDelay delay;
    if (process::is_exiting()) return;
    sdk::guarded(nullptr, 0, [&] {  // a reload logs its own failure
      if (changes.poll(context.watched_paths())) context.reload();
    });
  }
}

bool Watcher::Thread::sleep() {
  std::unique_lock lock(mutex);
  return !stop.wait_for(lock, loader::ChangeWatch::kInterval, [this] { return stopping; });
}

}  // namespace aicf::core
