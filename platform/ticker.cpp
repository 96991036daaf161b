#include "platform/ticker.hpp"

#include <aicf/base/error.hpp>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "platform/process.hpp"

namespace aicf::platform {

struct Ticker::Thread {
  std::mutex mutex;
  std::condition_variable stop;
  bool stopping = false;
  std::thread thread;

  void run(std::chrono::milliseconds interval, const std::function<void()>& tick) {
    while (sleep(interval)) {
      const ExitDelay delay;
      if (is_exiting()) return;
      base::guarded(nullptr, 0, tick);
    }
  }

  bool sleep(std::chrono::milliseconds interval) {
    std::unique_lock lock(mutex);
    return !stop.wait_for(lock, interval, [this] { return stopping; });
  }
};

Ticker::Ticker(std::chrono::milliseconds interval) : interval_(interval) {}

void Ticker::start(std::function<void()> tick) {
  if (generation_.exchange(generation()) == generation()) return;
  if (thread_ != nullptr) abandon(thread_.release());
  auto made = std::make_unique<Thread>();
  made->thread = std::thread(&Thread::run, made.get(), interval_, std::move(tick));
  thread_ = std::move(made);
}

Ticker::~Ticker() {
  if (thread_ == nullptr) return;
  if (generation_ != generation()) {
    abandon(thread_.release());
    return;
  }
  {
    const std::scoped_lock lock(thread_->mutex);
    thread_->stopping = true;
  }
  thread_->stop.notify_one();
  thread_->thread.join();
}

}  // namespace aicf::platform
