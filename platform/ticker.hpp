// A thread that calls a function at intervals.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

namespace aicf::platform {

/// The thread ends when `exit` begins, and `fork` does not copy it.
class Ticker {
 public:
  explicit Ticker(std::chrono::milliseconds interval);
  /// Waits for a tick that is under way.
  ~Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  /// Does nothing if this process has the thread already. What `tick` throws is dropped. Throws
  /// std::system_error if no thread can be had.
  void start(std::function<void()> tick);
  /// Whether this process or one that it was forked from has called `start`.
  [[nodiscard]] bool was_started() const { return generation_ != 0; }

 private:
  struct Thread;

  std::chrono::milliseconds interval_;
  std::atomic<uint32_t> generation_ = 0;  // in which the thread runs
  std::unique_ptr<Thread> thread_;
};

}  // namespace aicf::platform
