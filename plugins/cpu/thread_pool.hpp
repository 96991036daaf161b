// Threads that share the tasks of one launch.
#pragma once

#include <atomic>
#include <cstdint>

namespace aicf::cpu {

/// Its threads start when first needed, start afresh in a forked child, and are joined by its
/// destructor. They sleep between launches, and nothing waits for them when the process exits.
class ThreadPool {
 public:
  /// `size` counts the calling thread. 0 is as many threads as the process may use.
  explicit ThreadPool(int size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  [[nodiscard]] int size() const { return size_; }

  /// Calls `body(task, worker)` for every task, on at most `workers` threads that are numbered from
  /// 0. While another launch has the pool, the caller does it all. `body` must not throw.
  template <class Body>
  void run(int64_t tasks, int workers, const Body& body) {
    run_job({tasks, workers, &body, [](const void* self, int64_t task, int worker) {
               (*static_cast<const Body*>(self))(task, worker);
             }});
  }

 private:
  struct Job {
    int64_t tasks = 0;
    int workers = 0;
    const void* body = nullptr;
    void (*call)(const void* body, int64_t task, int worker) = nullptr;
  };
  class Crew;

  void run_job(Job job);
  Crew& crew();

  int size_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace aicf::cpu
