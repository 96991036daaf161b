#include "library_use.hpp"

#include <cblas.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

namespace aicf::blas {
namespace {

// Not a shared mutex, whose writer would starve behind threads that call without a pause.
std::atomic<int> uses = 0;
std::atomic<bool> closed = false;
std::atomic<bool> ended = false;
std::mutex while_closed;
thread_local int own_uses = 0;  // a signal handler may exit in the middle of one

void close_library() {
  while_closed.lock();
  closed = true;
  while (uses != own_uses) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

void open_library() {
  closed = false;
  while_closed.unlock();
}

void open_library_in_child() {
  uses = own_uses;  // another thread may have been about to find it closed
  // GNU OpenMP would wait for the parent's threads.
  if (openblas_get_parallel() == OPENBLAS_OPENMP) openblas_set_num_threads(1);
  open_library();
}

// The plugin depends on the library, so each of these runs before the library's own handler.
[[gnu::constructor]] void on_load() {
  pthread_atfork(close_library, open_library, open_library_in_child);
}

[[gnu::destructor]] void on_exit_or_unload() {
  close_library();
  ended = true;
  open_library();
}

}  // namespace

LibraryUse::LibraryUse() {
  for (++uses; closed; ++uses) {
    --uses;
    const std::scoped_lock wait(while_closed);
  }
  ++own_uses;
  granted_ = !ended;
}

LibraryUse::~LibraryUse() {
  --own_uses;
  --uses;
}

}  // namespace aicf::blas
