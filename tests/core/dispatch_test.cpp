// The plan cache, workspace, threads, fork and exit, on the CPU.
#include <cstdlib>
#include <set>
#include <thread>

#include "core/dispatch/dispatcher.hpp"
#include "rig.hpp"

namespace aicf::test {
namespace {

struct Single : Rig {
  /// Much quicker than a problem that is written down.
  void run_length(int64_t length) const {
    const Tensor x(reinterpret_cast<void*>(uintptr_t{1} << 44), AICF_F32, {length});
    const Tensor y(reinterpret_cast<void*>(uintptr_t{2} << 44), AICF_F32, {length});
    const Outcome outcome = try_run("relu", {x}, {y});
    if (outcome.status != AICF_OK) FAIL_CHECK(outcome.message);
  }
  [[nodiscard]] uint64_t workspace_bytes() const { return context->dispatcher().workspace_bytes(); }

  Mock& mock = add("mock/relu");
};

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

TEST_CASE_FIXTURE(Single, "a cached call asks and prepares nothing") {
  start();
  for (int i = 0; i < 5; ++i) run(kRelu);
  on_threads(2, [&](int) { run(kRelu); });
  CHECK(mock.asked == 1);
  CHECK(mock.prepared == 1);
  CHECK(mock.launched == 7);
}

TEST_CASE_FIXTURE(Single,
                  "a million shapes stay within the bound, and do not evict a plan in use") {
  options.idle_time = core::ContextOptions{}.idle_time;
  int preparations_of_favourite = 0;
  mock.on_prepare = [&](const sdk::Call& call) {
    if (call.input(0).shape[0] == 1) ++preparations_of_favourite;
  };
  start();
  size_t most_cached = 0;
  int most_unreleased = 0;
  for (int64_t length = 1; length <= 1'000'000; ++length) {
    run_length(length);
    most_unreleased = std::max(most_unreleased, mock.prepared - mock.released);
    if (length % 101 != 0) continue;
    run_length(1);
    most_cached = std::max(most_cached, context->dispatcher().cached_plans());
  }
  CHECK(most_cached <= 4096);
  CHECK(most_unreleased <= 16384);
  CHECK(preparations_of_favourite == 1);
}

TEST_CASE_FIXTURE(Single, "a cycle of a few more shapes than fit still finds most of its plans") {
  options.plan_capacity = 256;
  start();
  for (int round = 0; round < 10; ++round) {
    for (int length = 1; length <= 280; ++length) run_length(length);
  }
  CHECK(mock.prepared < mock.launched / 2);
}

TEST_CASE_FIXTURE(Single, "sixteen times as many plans are cached if their states are small") {
  options.plan_capacity = 16;
  mock.info.flags = AICF_VARIANT_HOST_STATE;
  start();
  for (int call = 0; call < 512; ++call) run_length(1 + call % 256);
  CHECK(mock.prepared == 256);
  run_length(257);
  CHECK(context->dispatcher().cached_plans() <= 256);
}

TEST_CASE_FIXTURE(Single, "evicted plans are released off the call path, even an idle thread's") {
  options.plan_capacity = 8;
  mock.on_release = [caller = std::this_thread::get_id()] {
    CHECK(std::this_thread::get_id() != caller);
  };
  start();
  std::atomic<bool> finished = false;
  std::jthread idle([&] {
    for (int length = 1; length <= 8; ++length) run_length(length);
    CHECK(eventually([&] { return finished.load(); }));
  });
  CHECK(eventually([&] { return mock.launched == 8; }));
  for (int length = 100; length < 200; ++length) run_length(length);
  CHECK(eventually([&] { return mock.prepared - mock.released <= 8; }));
  finished = true;
  CHECK(eventually([&] {
    return mock.prepared - mock.released == static_cast<int>(context->dispatcher().cached_plans());
  }));
  mock.on_release = nullptr;
}

TEST_CASE_FIXTURE(Single,
                  "concurrent misses on one key prepare once, and do not block other keys") {
  std::atomic<bool> may_finish = false;
  std::atomic<int> preparing = 0;
  mock.on_prepare = [&](const sdk::Call& call) {
    if (call.input(0).shape[0] != 64) return;
    ++preparing;
    CHECK(eventually([&] { return may_finish.load(); }));
  };
  start();
  on_threads(7, [&](int i) {
    if (i != 6) return run_length(64);
    CHECK(eventually([&] { return preparing == 1; }));
    run_length(5);
    may_finish = true;
  });
  CHECK(preparing == 1);
  CHECK(mock.launched == 7);
}

TEST_CASE_FIXTURE(Single, "a failure is not cached") {
  mock.on_prepare = [](const sdk::Call&) { throw std::runtime_error("busy"); };
  start();
  on_threads(4, [&](int) { CHECK(try_run(kRelu).status == AICF_ERROR); });
  mock.on_prepare = nullptr;
  CHECK(run(kRelu) == "mock/relu");
}

TEST_CASE_FIXTURE(Single, "threads that run at once have aligned workspaces of their own") {
  mock.workspace = 1000;
  std::atomic<int> inside = 0;
  std::mutex mutex;
  std::set<void*> workspaces;
  mock.on_launch = [&](const sdk::Call& call) {
    CHECK(call.raw().workspace_size >= 1000);
    CHECK(core::alignment_of(call.workspace()) == 256);
    ++inside;
    CHECK(eventually([&] { return inside == 4; }));
    const std::scoped_lock lock(mutex);
    workspaces.insert(call.workspace());
  };
  start();
  on_threads(4, [&](int) { run(kRelu); });
  CHECK(workspaces.size() == 4);
  CHECK(eventually([&] { return workspace_bytes() == 0; }));
}

TEST_CASE_FIXTURE(Single, "a variant may dispatch another call, which gets its own workspace") {
  mock.workspace = 1000;
  void* outer = nullptr;
  Outcome inner;
  mock.on_launch = [&](const sdk::Call& call) {
    CHECK(call.workspace() != outer);
    if (call.input(0).shape[0] != 64) return;
    outer = call.workspace();
    inner = try_run("relu f32:8");
    outer = nullptr;
  };
  start();
  run(kRelu);
  CHECK(inner.message == "");
  options.workspace_limit = 1500;
  start();
  run(kRelu);
  CHECK(inner.message == Mentions{"hold 1000 of the limit of 1500"});
}

/// An allocator that keeps count.
struct Pool {
  static void* allocate(void* self, AicfDevice /*device*/, uint64_t size, Stream /*stream*/) {
    auto& pool = *static_cast<Pool*>(self);
    if (pool.exhausted) return nullptr;
    CHECK((pool.bytes += size) <= pool.most_bytes);
    ++pool.allocations;
    return ::operator new(size, std::align_val_t{256});
  }
  static void deallocate(void* self, AicfDevice /*device*/, void* memory, uint64_t size) {
    ::operator delete(memory, std::align_val_t{256});
    static_cast<Pool*>(self)->bytes -= size;
  }
  AicfAllocator allocator() { return {AICF_ALLOCATOR_SIZE, this, allocate, deallocate}; }

  std::atomic<uint64_t> bytes = 0;
  std::atomic<int> allocations = 0;
  uint64_t most_bytes = UINT64_MAX;
  bool exhausted = false;
};

TEST_CASE_FIXTURE(Single, "the caller's allocator serves, seldom, and gets everything back") {
  Pool pool;
  options.allocator = pool.allocator();
  options.idle_time = std::chrono::minutes(1);
  mock.on_workspace = [](const sdk::Call& call) { return call.input(0).shape[0]; };
  start();
  for (int length = 1000; length < 3000; ++length) run_length(length);
  CHECK(pool.allocations > 0);
  CHECK(pool.allocations < 6);
  pool.exhausted = true;
  CHECK(try_run("relu f32:9000").message == "cpu has no memory left for 9000 bytes of workspace");
  pool.exhausted = false;
  run("relu f32:9000");
  stop();
  CHECK(pool.bytes == 0);
}

TEST_CASE_FIXTURE(Single, "threads take turns under one workspace limit, while plans come and go") {
  Pool pool;
  options.allocator = pool.allocator();
  options.workspace_limit = pool.most_bytes = 2500;
  options.plan_capacity = 16;
  mock.on_workspace = [](const sdk::Call& call) { return 900 + call.input(0).shape[0]; };
  mock.on_launch = [](const sdk::Call& call) {
    auto* mark = static_cast<volatile std::atomic<void*>*>(call.workspace());
    *mark = &mark;
    std::this_thread::yield();
    CHECK(*mark == &mark);
  };
  start();
  on_threads(6, [&](int thread) {
    for (int i = 0; i < 200; ++i) run_length(1 + (i * 7 + thread) % 40);
  });
  CHECK(mock.launched == 1200);
  stop();
  CHECK(pool.bytes == 0);
}

// ASan's own allocator does not survive such a fork.
#if !defined(__SANITIZE_ADDRESS__) && !defined(_WIN32)
TEST_CASE_FIXTURE(Single, "calls work in a child forked while other threads dispatch") {
  options.plan_capacity = 16;
  mock.workspace = 100;
  start();
  std::atomic<int> length = 0;
  const auto dispatch = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) run_length(1 + ++length % 50);
  };
  const std::array threads{std::jthread(dispatch), std::jthread(dispatch)};
  for (int i = 0; i < 10; ++i) {
    const Child child([&] {
      const int before = mock.launched;
      for (int again = 1; again <= 50; ++again) run_length(again);
      if (mock.launched != before + 50) return 1;
      const int released = mock.released;
      for (int more = 100; more < 150; ++more) run_length(more);
      if (!eventually([&] { return mock.released > released; })) return 2;
      stop();
      return 0;
    });
    CHECK(child.exit_code() == 0);
  }
}
#endif

#ifndef _WIN32  // fork
TEST_CASE_FIXTURE(Single, "a process exits with a live context, and nothing is released") {
  mock.workspace = 100;
  mock.on_release = [] { std::_Exit(1); };
  const Child child([&]() -> int {
    start();
    run(kRelu);
    static const struct AtExit {
      ~AtExit() {
        rig->run(kRelu);
        aicf_context_destroy(rig->context.get());
      }
      Single* rig;
    } at_exit{this};
    exit_from_child();
  });
  CHECK(child.exit_code() == 0);
}
#endif

}  // namespace
}  // namespace aicf::test
