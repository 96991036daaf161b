// Surviving `fork` and `exit`.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace aicf::platform {

/// Starts at 1, and is one higher in a forked child than in its parent.
#ifdef _WIN32
inline uint32_t generation() { return 1; }
#else
namespace detail {
extern std::atomic<uint32_t> generation;
}
inline uint32_t generation() { return detail::generation.load(std::memory_order_relaxed); }
#endif

/// Whether `exit` has begun. From then on nothing is released or unloaded, since the plugins and
/// the CUDA runtime may already have run their own destructors.
bool is_exiting();

/// A mutex that `fork` waits for, so that a child never finds it locked or its data half changed.
/// It guards short stretches, in which no other lock is taken and no outside code is called.
class Mutex : public std::mutex {
 public:
  Mutex();
  ~Mutex();
};

/// Lets one thread at a time do slow work that guards no data. Those who wait sleep, and a forked
/// child finds it free.
class SlowLock {
 public:
  void lock();
  bool try_lock() {
    return holder_.exchange(generation(), std::memory_order_acquire) != generation();
  }
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<uint32_t> holder_ = 0;  // the generation in which it was locked
};

/// While it lives, a function runs at an event. That function makes no Hook or Mutex.
class Hook {
 public:
  enum class Event { kInForkedChild, kAtExit };

  Hook(Event event, std::function<void()> function);
  ~Hook();
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;

  void fire(Event event) const {
    if (event == event_) function_();
  }

 private:
  Event event_;
  std::function<void()> function_;
};

/// Work that a forked child puts off until it is known to go on, and not to `exec`. Unlike a Hook's
/// function, it may start threads.
class AfterFork {
 public:
  /// Before other threads use this.
  void add(std::function<void()> function) { functions_.push_back(std::move(function)); }
  [[nodiscard]] bool is_due() const { return done_in_ != generation(); }
  /// Of several threads, one runs the functions, and the others do not wait for it.
  void run_if_due();

 private:
  std::vector<std::function<void()>> functions_;
  std::atomic<uint32_t> done_in_ = generation();
};

/// Makes `exit` wait a little for a background thread. Test `is_exiting` after making one.
class ExitDelay {
 public:
  ExitDelay();
  ~ExitDelay();
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;
};

/// Runs a function when this thread ends. It may assign to `thread_local` variables, but must not
/// read them: MinGW may have reset them by then.
void at_thread_end(std::function<void()> function);

/// Keeps an object for good, where a leak checker can see that this is meant.
void abandon(const void* object);

}  // namespace aicf::platform
