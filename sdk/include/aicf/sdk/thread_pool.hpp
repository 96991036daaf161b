// Threads that share the tasks of one launch.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif
#ifndef _WIN32
#include <unistd.h>
#endif

namespace aicf::sdk {
namespace detail {

inline int usable_threads() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// Differs between a parent and the child that it forked.
inline int64_t process_id() {
#ifdef _WIN32
  return 0;
#else
  return getpid();
#endif
}

}  // namespace detail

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

/// The threads of one process. The caller opens a job with some seats, works on it, closes it, and
/// then waits only for the helpers that took a seat in time.
class ThreadPool::Crew {
 public:
  ~Crew() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    job_opened_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  /// False in a forked child, where the threads are gone and the locks may be held for good.
  [[nodiscard]] bool is_alive() const { return process_ == detail::process_id(); }

  /// False if another job is running.
  bool try_run(const Job& job) {
    if (busy_.exchange(true)) return false;
    hire(job.workers - 1);

    std::unique_lock lock(mutex_);
    job_ = job;
    next_task_ = 0;
    free_seats_ = job.workers - 1;
    lock.unlock();
    for (int seat = 1; seat < job.workers; ++seat) job_opened_.notify_one();
    work(0);

    lock.lock();
    free_seats_ = 0;
    helper_left_.wait(lock, [&] { return working_ == 0; });
    busy_ = false;
    return true;
  }

 private:
  void hire(size_t count) {
    try {
      while (helpers_.size() < count) helpers_.emplace_back([this] { help(); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the job
    }
  }

  void help() {
    std::unique_lock lock(mutex_);
    while (true) {
      job_opened_.wait(lock, [&] { return stopping_ || free_seats_ > 0; });
      if (stopping_) return;
      const int worker = free_seats_--;
      ++working_;
      lock.unlock();
      work(worker);
      lock.lock();
      if (--working_ == 0) helper_left_.notify_one();
    }
  }

  void work(int worker) {
    for (int64_t task = next_task_++; task < job_.tasks; task = next_task_++) {
      job_.call(job_.body, task, worker);
    }
  }

  const int64_t process_ = detail::process_id();
  std::atomic<bool> busy_ = false;
  std::vector<std::thread> helpers_;
  std::atomic<int64_t> next_task_ = 0;

  std::mutex mutex_;  // guards all below
  std::condition_variable job_opened_;
  std::condition_variable helper_left_;
  Job job_;
  int free_seats_ = 0;
  int working_ = 0;
  bool stopping_ = false;
};

inline ThreadPool::ThreadPool(int size) : size_(size > 0 ? size : detail::usable_threads()) {}

inline ThreadPool::~ThreadPool() {
  Crew* crew = crew_;
  if (crew != nullptr && crew->is_alive()) delete crew;
}

/// A parent's crew cannot be destroyed in a child, so it is abandoned.
inline ThreadPool::Crew& ThreadPool::crew() {
  Crew* current = crew_;
  if (current != nullptr && current->is_alive()) return *current;
  auto fresh = std::make_unique<Crew>();
  return crew_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

inline void ThreadPool::run_job(Job job) {
  job.workers = static_cast<int>(std::min<int64_t>({job.workers, size_, job.tasks}));
  if (job.workers > 1 && crew().try_run(job)) return;
  for (int64_t task = 0; task < job.tasks; ++task) job.call(job.body, task, 0);
}

}  // namespace aicf::sdk
