// Dispatch on a real GPU: streams, threads, graphs, deferred release and fork.
#include <algorithm>
#include <array>
#include <optional>
#include <thread>

#include "core/dispatch/dispatcher.hpp"
#include "platform/cuda/objects.hpp"
#include "rig.hpp"
#include "support/events.hpp"

namespace aicf::test {
namespace {

constexpr const char* kSpinPtx = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 ticks) {
  .reg .u64 %end, %now;
  .reg .pred %go;
  ld.param.u64 %end, [ticks];
  mov.u64 %now, %clock64;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %clock64;
  setp.lt.u64 %go, %now, %end;
  @%go bra again;
  ret;
})";

constexpr uint64_t kMillisecond = 1'500'000;  // clock ticks, roughly
constexpr int64_t kWidth = 64;

/// Its variant copies x to the workspace, lingers, and copies that to the output. So any sharing or
/// early freeing of a workspace shows in the result.
struct GpuRig : Rig {
  GpuRig() {
    device = &gpu;
    copier = &add("mock/copy");
    copier->on_workspace = [](const sdk::Call& call) { return bytes_of(call); };
    copier->on_launch = [this](const sdk::Call& call) {
      if (call.input(0).data == untouched()) return;
      platform::cuda::copy_async(call.workspace(), call.input(0).data, bytes_of(call),
                                 call.stream());
      spin(linger, call.stream());
      platform::cuda::copy_async(call.output().data, call.workspace(), bytes_of(call),
                                 call.stream());
    };
    spin(0, nullptr);
    platform::cuda::synchronize_device();
  }
  ~GpuRig() {
    stop();
    CHECK(once_freed([&] { return live_instances == 0; }));
  }

  /// Whether it comes to hold for a program that keeps asking for what is unused to be freed.
  bool once_freed(const std::function<bool()>& condition) const {
    return eventually([&] { return aicf_free_unused(context.get()) == AICF_OK && condition(); });
  }

  static uint64_t bytes_of(const sdk::Call& call) { return 4 * call.input(0).shape[0] * kWidth; }
  static void* untouched() { return reinterpret_cast<void*>(uintptr_t{1} << 44); }

  void spin(uint64_t ticks, Stream stream) const {
    platform::cuda::launch(spinner, 1, 1, stream, ticks);
  }

  /// Dispatches many other problems, which launch nothing.
  void churn(int count) const {
    for (int i = 1; i <= count; ++i) run("relu f32:1x" + std::to_string(1000 + i));
  }

  const core::Device& gpu = core::Device::parse("cuda");
  core::DeviceScope scope{gpu};
  platform::cuda::Module module{kSpinPtx};
  platform::cuda::Handle spinner = module.function("spin");
  Mock* copier = nullptr;
  uint64_t linger = kMillisecond / 5;
};

/// An input and an output on the GPU, and a stream.
struct Job {
  explicit Job(int64_t row_count) : rows(row_count), x(bytes()), y(bytes()) {}

  [[nodiscard]] uint64_t bytes() const { return 4 * rows * kWidth; }
  [[nodiscard]] Tensor tensor(const platform::cuda::Memory& memory) const {
    return {memory.data(), AICF_F32, {rows, kWidth}, aicf::cuda()};
  }

  void fill(uint8_t byte) const {
    platform::cuda::fill_async(x.data(), byte, bytes(), stream.get());
    platform::cuda::fill_async(y.data(), 0, bytes(), stream.get());
    platform::cuda::synchronize(stream.get());
  }
  Outcome run(const Rig& rig, Stream on) const {
    return rig.try_run("relu", {tensor(x)}, {tensor(y)}, {.stream = on});
  }
  void run(const Rig& rig) const { CHECK(run(rig, stream.get()).message == ""); }
  [[nodiscard]] platform::cuda::Graph capture(const Rig& rig, Stream on) const {
    return {on, [&] { CHECK(run(rig, on).message == ""); }};
  }
  [[nodiscard]] bool gave(uint8_t byte) const {
    std::vector<uint8_t> result(bytes());
    platform::cuda::copy(result.data(), y.data(), bytes(), stream.get());
    return std::ranges::count(result, byte) == std::ssize(result);
  }

  int64_t rows;
  platform::cuda::Memory x;
  platform::cuda::Memory y;
  platform::cuda::OwnedStream stream;
};

platform::cuda::Handle current_context() {
  platform::cuda::Handle context = nullptr;
  platform::cuda::driver().get_current_context(&context);
  return context;
}

TEST_CASE_FIXTURE(GpuRig, "the GPU is described as the driver knows it") {
  CHECK(gpu.name() == "cuda:0");
  CHECK(gpu.label() == Mentions{"cuda:0 (sm_"});
  CHECK(gpu.info().sm_count > 0);
  CHECK(gpu.info().shared_memory_per_block >= 48 << 10);
  CHECK(gpu.info().shared_memory_per_sm >= gpu.info().shared_memory_per_block);
  CHECK(&core::Device::parse("") == &gpu);
  CHECK(refusal_of([] { core::Device::parse("cuda:99"); }) == Mentions{"there is no cuda:99"});
}

TEST_CASE_FIXTURE(GpuRig, "two streams of one thread do not share a workspace") {
  start();
  const Job first(8);
  const Job second(8);
  first.fill(1);
  second.fill(2);
  first.run(*this);
  second.run(*this);
  CHECK(first.gave(1));
  CHECK(second.gave(2));
}

TEST_CASE_FIXTURE(GpuRig, "new threads need no set-up, and share no workspace even on one stream") {
  start();
  std::deque<Job> jobs;
  for (uint8_t i = 0; i < 4; ++i) jobs.emplace_back(16).fill(i + 1);
  const platform::cuda::OwnedStream shared;
  {
    std::deque<std::jthread> threads;
    for (const Job& job : jobs) {
      threads.emplace_back([&] {
        CHECK(current_context() == nullptr);
        for (int i = 0; i < 20; ++i) CHECK(job.run(*this, shared.get()).message == "");
      });
    }
  }
  platform::cuda::synchronize(shared.get());
  for (uint8_t i = 0; i < 4; ++i) CHECK(jobs[i].gave(i + 1));
  CHECK(copier->prepared == 1);
}

TEST_CASE_FIXTURE(GpuRig, "the legacy and the per-thread default streams work") {
  start();
  const Job job(4);
  for (const uintptr_t handle : {0, 1, 2}) {
    job.fill(static_cast<uint8_t>(handle + 5));
    CHECK(job.run(*this, reinterpret_cast<Stream>(handle)).message == "");
    platform::cuda::synchronize_device();
    CHECK(job.gave(static_cast<uint8_t>(handle + 5)));
  }
}

TEST_CASE_FIXTURE(GpuRig, "a workspace that is outgrown lasts until its queued work is done") {
  linger = 20 * kMillisecond;
  options.workspace_limit = 4 * 32 * kWidth;  // so that the next one must take its place
  start();
  const Job small(16);
  const Job large(32);
  small.fill(3);
  large.fill(4);
  small.run(*this);
  large.run(*this);
  CHECK(small.gave(3));
  CHECK(large.gave(4));
}

TEST_CASE_FIXTURE(GpuRig, "workspace is reclaimed when idle, even that of a destroyed stream") {
  options.idle_time = std::chrono::milliseconds(400);
  start();
  Job(8).run(*this);
  CHECK(context->dispatcher().workspace_bytes() > 0);
  CHECK(eventually([&] { return context->dispatcher().workspace_bytes() == 0; }));
}

TEST_CASE_FIXTURE(GpuRig, "graphs of several batch sizes replay after many other shapes") {
  options.plan_capacity = 64;
  start();
  std::deque<Job> jobs;
  std::vector<platform::cuda::Graph> graphs;
  for (const int64_t rows : {1, 2, 16, 200}) {
    const Job& job = jobs.emplace_back(rows);
    graphs.push_back(job.capture(*this, job.stream.get()));  // a miss, within the capture
  }
  churn(3000);
  CHECK(once_freed([&] { return copier->prepared - copier->released <= 64 + 4; }));
  const auto replay_all = [&](uint8_t byte) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      jobs[i].fill(byte);
      graphs[i].launch(jobs[i].stream.get());
      CHECK(jobs[i].gave(byte));
    }
  };
  replay_all(7);

  stop();
  CHECK(copier->prepared - copier->released == 4);
  CHECK(live_instances == 1);
  replay_all(9);
  graphs.clear();
  CHECK(once_freed([&] { return copier->released == copier->prepared && live_instances == 0; }));
}

TEST_CASE_FIXTURE(GpuRig, "two graphs captured on one stream replay at once") {
  linger = 5 * kMillisecond;
  start();
  const Job first(8);
  const Job second(8);
  first.run(*this);  // the stream now has a workspace of its own, which neither graph may take
  const platform::cuda::Graph first_graph = first.capture(*this, first.stream.get());
  const platform::cuda::Graph second_graph = second.capture(*this, first.stream.get());
  for (uint8_t round = 1; round < 10; round += 2) {
    first.fill(round);
    second.fill(round + 1);
    first_graph.launch(first.stream.get());
    second_graph.launch(second.stream.get());
    CHECK(first.gave(round));
    CHECK(second.gave(round + 1));
  }
}

TEST_CASE_FIXTURE(GpuRig, "calls in one capture share a workspace, unless their streams fork") {
  start();
  const Job main(8);
  const Job side(8);
  const platform::cuda::Event fork(false);
  const platform::cuda::Event join(false);
  {
    const platform::cuda::Graph graph(main.stream.get(), [&] {
      fork.record(main.stream.get());
      wait_on(side.stream.get(), fork);
      for (int i = 0; i < 3; ++i) main.run(*this);
      side.run(*this);
      join.record(side.stream.get());
      wait_on(main.stream.get(), join);
    });
    CHECK(context->dispatcher().workspace_bytes() == 2 * main.bytes());
    main.fill(1);
    side.fill(2);
    graph.launch(main.stream.get());
    CHECK(main.gave(1));
    CHECK(side.gave(2));
  }
  CHECK(eventually([&] { return context->dispatcher().workspace_bytes() == 0; }));
}

TEST_CASE_FIXTURE(GpuRig, "streams that get the same handle in turn share no workspace") {
  linger = 5 * kMillisecond;
  start();
  const std::array jobs{Job(8), Job(8)};
  Stream trunk = jobs[0].stream.get();
  const platform::cuda::Event fork(false);
  const platform::cuda::Event join(false);
  const auto run_on_short_lived_streams = [&] {
    fork.record(trunk);
    for (const Job& job : jobs) {
      const platform::cuda::OwnedStream branch;
      wait_on(branch.get(), fork);
      CHECK(job.run(*this, branch.get()).message == "");
      join.record(branch.get());
      wait_on(trunk, join);
    }
  };
  jobs[0].fill(1);
  jobs[1].fill(2);
  std::optional<platform::cuda::Graph> graph;
  SUBCASE("at once") { run_on_short_lived_streams(); }
  SUBCASE("in a capture") {
    graph.emplace(trunk, run_on_short_lived_streams).launch(trunk);
    CHECK(context->dispatcher().workspace_bytes() == 2 * jobs[0].bytes());
  }
  CHECK(jobs[0].gave(1));
  CHECK(jobs[1].gave(2));
}

TEST_CASE_FIXTURE(GpuRig, "threads that follow each other share no per-thread stream's workspace") {
  linger = 20 * kMillisecond;
  start();
  const std::array jobs{Job(8), Job(8)};
  jobs[0].fill(1);
  jobs[1].fill(2);
  for (const Job& job : jobs) {
    std::jthread([&] { CHECK(job.run(*this, reinterpret_cast<Stream>(2)).message == ""); });
  }
  platform::cuda::synchronize_device();
  CHECK(jobs[0].gave(1));
  CHECK(jobs[1].gave(2));
}

TEST_CASE_FIXTURE(GpuRig, "a call fails clearly while graphs hold all the workspace allowed") {
  const Job job(8);
  options.workspace_limit = job.bytes();
  start();
  {
    const platform::cuda::Graph graph = job.capture(*this, job.stream.get());
    CHECK(job.run(*this, job.stream.get()).message == Mentions{"graphs"});
  }
  CHECK(eventually([&] { return job.run(*this, job.stream.get()).status == AICF_OK; }));
  platform::cuda::synchronize_device();
}

TEST_CASE_FIXTURE(GpuRig, "a graph keeps an explicit plan that was released") {
  start();
  const Job job(8);
  const platform::cuda::Memory workspace(job.bytes());
  const Tensor x = job.tensor(job.x);
  const Tensor y = job.tensor(job.y);
  const Operands inputs{x};
  const Operands outputs{y};
  const AicfRequest request =
      detail::request("relu", inputs, outputs, {.stream = job.stream.get()});
  AicfPlan* plan = nullptr;
  REQUIRE(aicf_plan_create(context.get(), &request, &plan) == AICF_OK);
  const platform::cuda::Graph graph(job.stream.get(), [&] {
    CHECK(aicf_plan_launch(plan, &request, workspace.data(), workspace.size()) == AICF_OK);
  });
  aicf_plan_release(plan);
  stop();
  CHECK(copier->released == 0);
  job.fill(6);
  graph.launch(job.stream.get());
  CHECK(job.gave(6));
}

TEST_CASE_FIXTURE(GpuRig, "release waits for queued work, and never runs within a call") {
  linger = 300 * kMillisecond;
  options.plan_capacity = 1;
  const Job job(8);
  const platform::cuda::Event done(false);
  std::atomic<int> releases = 0;
  copier->on_release = [&] {
    if (releases++ == 0) CHECK(has_happened(done));
  };
  start();
  job.run(*this);
  done.record(job.stream.get());
  churn(2);
  CHECK(copier->released == 0);
  CHECK(once_freed([&] { return copier->released > 0; }));
  stop();
}

TEST_CASE_FIXTURE(GpuRig, "preparing, releasing and ending a context leave a capture alone") {
  options.plan_capacity = 4;
  copier->on_prepare = [](const sdk::Call&) { platform::cuda::Memory(1 << 10); };
  copier->on_release = [] { platform::cuda::Memory(1 << 10); };
  start();
  const Job captured(8);
  const Job eager(4);
  const platform::cuda::Graph graph(captured.stream.get(), [&] {
    captured.run(*this);
    std::jthread([&] {
      eager.run(*this);
      for (int rows = 100; rows < 140; ++rows) {
        const Tensor x(untouched(), AICF_F32, {1, rows}, aicf::cuda());
        const Tensor y(eager.y.data(), AICF_F32, {1, rows}, aicf::cuda());
        CHECK(try_run("relu", {x}, {y}, {.stream = eager.stream.get()}).message == "");
      }
      CHECK(once_freed([&] { return copier->released > 20; }));
      stop();
    });
  });
  captured.fill(8);
  graph.launch(captured.stream.get());
  CHECK(captured.gave(8));
}

TEST_CASE_FIXTURE(GpuRig, "a call leaves the caller's own context current") {
  start();
  const Job job(4);
  platform::cuda::Handle primary = current_context();
  platform::cuda::Handle own = nullptr;
  platform::cuda::call("cuCtxCreate_v2", &own, 0U, 0);
  copier->on_launch = [&](const sdk::Call&) { CHECK(current_context() == primary); };
  job.run(*this);
  CHECK(current_context() == own);
  platform::cuda::call("cuCtxDestroy_v2", own);
}

TEST_CASE_FIXTURE(GpuRig, "in a forked child CPU calls work, and GPU calls fail clearly") {
  add("other/cpu").info.device = AICF_DEVICE_CPU;
  start();
  const Job job(4);
  job.run(*this);
  const Child child([&] {
    const Outcome cached = job.run(*this, job.stream.get());
    if (cached.status != AICF_ERROR || cached.message != Mentions{"forked"}) return 1;
    if (try_run("relu f32:3x3").message != Mentions{"forked"}) return 2;
    device = &core::Device::parse("");
    if (run("relu f32:4") != "other/cpu") return 3;
    stop();
    return 0;
  });
  CHECK(child.exit_code() == 0);
  job.fill(2);
  job.run(*this);
  CHECK(job.gave(2));
}

}  // namespace
}  // namespace aicf::test
