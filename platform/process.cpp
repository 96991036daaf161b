#include "platform/process.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <chrono>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace aicf::platform {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> exiting = false;
std::atomic<int> exit_delays = 0;

struct Members {
  std::mutex mutex;
  std::vector<Mutex*> mutexes;
  std::vector<const Hook*> hooks;
  std::vector<const void*> abandoned;
};

Members& members() {
  static auto* const all = new Members;  // never destroyed: threads may outlive `exit`
  return *all;
}

void fire(Hook::Event event) {
  const std::scoped_lock lock(members().mutex);
  for (const Hook* hook : members().hooks) hook->fire(event);
}

using ThreadEnd = std::vector<std::function<void()>>;

void end_thread(void* list) {
  const std::unique_ptr<ThreadEnd> functions(static_cast<ThreadEnd*>(list));
  for (const auto& function : *functions) function();
}

#ifdef _WIN32

/// A library learns of `exit` only after the system has ended all other threads.
void begin_exit() {
  exiting = true;
  fire(Hook::Event::kAtExit);
}

ThreadEnd& thread_end() {
  static const DWORD slot = FlsAlloc(end_thread);
  if (FlsGetValue(slot) == nullptr) FlsSetValue(slot, new ThreadEnd);
  return *static_cast<ThreadEnd*>(FlsGetValue(slot));
}

/// This library is never unloaded, since its thread may still be running.
[[maybe_unused]] const bool pinned = [] {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<const wchar_t*>(&exiting), &module) != 0;
}();

#else

void before_fork() {
  members().mutex.lock();
  for (Mutex* mutex : members().mutexes) mutex->lock();
}

void after_fork() {
  for (Mutex* mutex : members().mutexes) mutex->unlock();
  members().mutex.unlock();
}

void after_fork_in_child() {
  ++detail::generation;
  exit_delays = 0;
  after_fork();
  fire(Hook::Event::kInForkedChild);
}

void begin_exit() {
  exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (exit_delays > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
  fire(Hook::Event::kAtExit);
}

/// What is added after it has run is never run.
ThreadEnd& thread_end() {
  thread_local ThreadEnd* list = nullptr;
  struct Runner {
    ~Runner() { end_thread(std::exchange(list, nullptr)); }
  };
  if (list == nullptr) list = new ThreadEnd;
  thread_local const Runner runner;
  return *list;
}

/// The main thread's locals are destroyed before any static object: the earliest sign of `exit`.
struct MainThreadLocal {
  ~MainThreadLocal() { begin_exit(); }
};

[[maybe_unused]] const bool installed = [] {
  members();
  if (syscall(SYS_gettid) == getpid()) {  // glibc 2.28 has no gettid()
    thread_local const MainThreadLocal local;
  }
  return pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}();

#endif

/// Handlers run in reverse order, so the later this one is registered, the more it precedes.
void watch_for_exit() { [[maybe_unused]] static const int registered = std::atexit(begin_exit); }

}  // namespace

#ifndef _WIN32
std::atomic<uint32_t> detail::generation = 1;
#endif

bool is_exiting() { return exiting; }

Mutex::Mutex() {
  const std::scoped_lock lock(members().mutex);
  members().mutexes.push_back(this);
}

Mutex::~Mutex() {
  const std::scoped_lock lock(members().mutex);
  std::erase(members().mutexes, this);
}

void SlowLock::lock() {
  while (!try_lock()) std::this_thread::sleep_for(100us);
}

Hook::Hook(Event event, std::function<void()> function)
    : event_(event), function_(std::move(function)) {
  if (event == Event::kAtExit) watch_for_exit();
  const std::scoped_lock lock(members().mutex);
  members().hooks.push_back(this);
}

Hook::~Hook() {
  const std::scoped_lock lock(members().mutex);
  std::erase(members().hooks, this);
}

void AfterFork::run_if_due() {
  if (!is_due() || done_in_.exchange(generation()) == generation()) return;
  for (const auto& function : functions_) function();
}

ExitDelay::ExitDelay() {
  watch_for_exit();
  ++exit_delays;
}

ExitDelay::~ExitDelay() { --exit_delays; }

void at_thread_end(std::function<void()> function) { thread_end().push_back(std::move(function)); }

void abandon(const void* object) {
  const std::scoped_lock lock(members().mutex);
  members().abandoned.push_back(object);
}

}  // namespace aicf::platform
