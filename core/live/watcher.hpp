// The thread that reloads a context when its files change.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

#include "core/context.hpp"

namespace aicf::core {

/// It ends when `exit` begins, and `fork` does not copy it.
class Watcher {
 public:
  explicit Watcher(Context& context);
  /// Waits for a reload that is under way.
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  /// Gives a forked child a thread of its own, or a warning that it can have none.
  void restart_after_fork();

  /// Whether the calling thread is a watcher's, and so reloads at a moment that nobody chose.
  [[nodiscard]] static bool is_this_thread();

 private:
  struct Thread {
    std::mutex mutex;
    std::condition_variable stop;
    bool stopping = false;
    std::thread thread;

    void watch(Context& context);
    [[nodiscard]] bool sleep();
  };

  void start();

  Context* context_;
  uint32_t generation_ = 0;  // in which the thread runs
  std::unique_ptr<Thread> thread_;
};

}  // namespace aicf::core
