// What dispatch asks of the driver, and when: stalls, streams, captures, resets and green contexts.
#include <set>
#include <thread>
#include <utility>

#include "core/dispatch/dispatcher.hpp"
#include "core/rig.hpp"
#include "mock_cuda.hpp"

namespace aicf::test {
namespace {

namespace gpu = mock_cuda;

/// A variant that keeps nothing on the device, needs workspace, and launches once.
struct Guest : Rig {
  Guest() {
    device = &core::Device::parse("cuda");
    mock = &add("mock/relu");
    mock->info.flags = sdk::kNoDeviceState;
    mock->workspace = 1000;
    mock->on_launch = [this](const sdk::Call& call) {
      gpu::launch(call.stream());
      workspaces.insert(call.workspace());
      sm_count = call.device().sm_count;
    };
  }
  ~Guest() {
    stop();
    aicf_free_unused(nullptr);
  }

  struct Relu {
    explicit Relu(Stream stream, int64_t length = 64)
        : x(reinterpret_cast<void*>(uintptr_t{1} << 44), AICF_F32, {length}, cuda()),
          request(detail::request("relu", inputs, outputs, {.stream = stream})) {}
    Tensor x;
    Tensor y{reinterpret_cast<void*>(uintptr_t{2} << 44), AICF_F32, {x.desc().shape[0]}, cuda()};
    Operands inputs{x};
    Operands outputs{y};
    AicfRequest request;
  };

  std::string run_on(Stream stream, int64_t length = 64) const {
    const Relu relu(stream, length);
    return aicf_run(context.get(), &relu.request) == AICF_OK ? "" : aicf_last_error();
  }
  [[nodiscard]] auto make_plan() const {
    AicfPlan* plan = nullptr;
    const Relu relu(nullptr);
    REQUIRE(aicf_plan_create(context.get(), &relu.request, &plan) == AICF_OK);
    return std::unique_ptr<AicfPlan, void (*)(AicfPlan*)>(plan, aicf_plan_release);
  }
  static std::string launch(const AicfPlan& plan, Stream stream) {
    const Relu relu(stream);
    void* workspace = reinterpret_cast<void*>(uintptr_t{3} << 44);
    return aicf_plan_launch(&plan, &relu.request, workspace, 1000) == AICF_OK ? ""
                                                                              : aicf_last_error();
  }
  [[nodiscard]] uint64_t workspace_bytes() const { return context->dispatcher().workspace_bytes(); }
  [[nodiscard]] int new_stalls() const { return gpu::stalls() - stalls_before; }

  Mock* mock = nullptr;
  std::set<void*> workspaces;
  int64_t sm_count = 0;
  int stalls_before = gpu::stalls();
};

TEST_CASE_FIXTURE(Guest, "ending plans, workspace, graphs and the context stalls nobody") {
  options.plan_capacity = 1;
  start();
  for (int length = 1; length <= 100; ++length) CHECK(run_on(nullptr, length) == "");
  CHECK(eventually([&] { return mock->prepared - mock->released <= 16; }));

  Stream stream = gpu::make_stream();
  gpu::capture(stream);
  CHECK(run_on(stream) == "");
  gpu::end_capture_and_destroy_graph();
  gpu::finish_work();
  CHECK(eventually([&] { return workspace_bytes() == 0; }));

  auto plan = make_plan();
  CHECK(run_on(stream) == "");
  stop();
  plan = nullptr;
  CHECK(eventually([&] { return live_instances == 0; }));
  CHECK(new_stalls() == 0);
}

TEST_CASE_FIXTURE(Guest, "a state that may hold device memory is released only on request") {
  mock->info.flags = 0;
  options.plan_capacity = 1;
  start();
  for (int length = 1; length <= 10; ++length) CHECK(run_on(nullptr, length) == "");
  gpu::finish_work();
  CHECK(eventually([&] { return workspace_bytes() == 0; }));  // so the reclaimer has been round
  CHECK(mock->released == 0);
  CHECK(new_stalls() == 0);

  mock->on_release = [&] { CHECK(new_stalls() > 0); };
  CHECK(aicf_free_unused(context.get()) == AICF_OK);
  CHECK(mock->released == 9);
  stop();
  CHECK(mock->released == 10);
  CHECK(live_instances == 0);
}

TEST_CASE_FIXTURE(Guest, "such states do not pile up without bound") {
  mock->info.flags = 0;
  start();
  int most_unreleased = 0;
  for (int length = 1; length <= 20'000; ++length) {
    run_on(nullptr, length);
    most_unreleased = std::max(most_unreleased, mock->prepared - mock->released);
  }
  CHECK(mock->launched == 20'000);
  CHECK(most_unreleased <= 16384);
}

TEST_CASE_FIXTURE(Guest, "a workspace outlasts the work of a destroyed stream, and is not shared") {
  start();
  const int blocks = gpu::pooled_blocks();
  Stream first = gpu::make_stream();
  CHECK(run_on(first) == "");
  gpu::destroy_stream(first);
  REQUIRE(gpu::make_stream() == first);
  CHECK(run_on(first) == "");
  CHECK(workspaces.size() == 2);
  gpu::destroy_stream(first);

  std::this_thread::sleep_for(4 * options.idle_time);
  CHECK(gpu::pooled_blocks() == blocks + 2);
  gpu::finish_work();
  CHECK(eventually([&] { return gpu::pooled_blocks() == blocks; }));
}

TEST_CASE_FIXTURE(Guest, "captured calls share a workspace only if the graph orders them") {
  start();
  Stream stream = gpu::make_stream();
  gpu::capture(stream);
  gpu::launch(stream);
  const auto fork = gpu::dependencies_of(stream);
  CHECK(run_on(stream) == "");
  gpu::launch(stream);
  CHECK(run_on(stream) == "");
  CHECK(workspaces.size() == 1);

  auto join = gpu::dependencies_of(stream);
  gpu::capture(stream, fork);
  CHECK(run_on(stream) == "");
  CHECK(workspaces.size() == 2);

  join.push_back(gpu::dependencies_of(stream).at(0));
  gpu::capture(stream, join);
  CHECK(run_on(stream) == "");
  CHECK(workspaces.size() == 2);
  gpu::end_capture_and_destroy_graph();
}

TEST_CASE_FIXTURE(Guest, "after a reset calls work, an older plan fails clearly, and all may end") {
  start();
  const auto plan = make_plan();
  for (int round = 1; round <= 3; ++round) {
    for (int i = 0; i < 3; ++i) CHECK(run_on(nullptr) == "");
    CHECK(mock->prepared == 1 + round);
    CHECK(std::ssize(workspaces) >= round);
    gpu::reset();
  }
  CHECK(launch(*plan, nullptr) ==
        Mentions{"cuda:0 was reset after the plan was made; make a new plan"});
}

TEST_CASE_FIXTURE(Guest, "a plugin that may hold CUDA objects is not touched after a reset") {
  mock->info.flags = 0;
  start();
  CHECK(run_on(nullptr) == "");
  gpu::reset();
  CHECK(run_on(nullptr) == Mentions{"reset after its plugin had used it; make a new context"});
  start();
  CHECK(run_on(nullptr) == "");
  stop();
  CHECK(mock->released.exchange(2) == 1);
  CHECK(live_instances.exchange(0) == 1);
}

TEST_CASE_FIXTURE(Guest, "an H100's clocks and bus give the rates of its datasheet") {
  CHECK(device->info().clock_rate == 1'980'000'000);
  CHECK(device->info().memory_bandwidth / 10'000'000'000 == 335);
}

TEST_CASE_FIXTURE(Guest, "a variant sees the SMs of the stream's green context") {
  mock->workspace = 0;
  Stream green = gpu::make_stream(16);
  Stream plain = gpu::make_stream();
  mock->on_prepare = [&](const sdk::Call& call) {
    platform::cuda::Handle current = nullptr;
    platform::cuda::driver().get_current_context(&current);
    CHECK((current == gpu::context_of(green)) == (call.device().sm_count == 16));
  };
  start();
  const auto plan = make_plan();
  for (Stream stream : {green, plain, plain, green, green, plain}) {
    CHECK(run_on(stream) == "");
    CHECK(std::exchange(sm_count, 0) == (stream == green ? 16 : gpu::kSms));
    CHECK(launch(*plan, stream) == "");
    CHECK(std::exchange(sm_count, 0) == (stream == green ? 16 : gpu::kSms));
  }
  CHECK(mock->prepared == 4);

  platform::cuda::driver().set_current_context(gpu::context_of(green));
  CHECK(run_on(nullptr) == "");
  CHECK(sm_count == 16);
  platform::cuda::driver().set_current_context(nullptr);
}

TEST_CASE_FIXTURE(Guest, "a variant that needs more SMs than a green context has gives way") {
  mock->on_supported = [](const sdk::Call& call) -> sdk::Support {
    if (call.device().sm_count < 100) return sdk::unsupported("needs 100 SMs");
    return AICF_PRIORITY_TUNED;
  };
  Mock& other = add("other/relu");
  start();
  CHECK(run_on(gpu::make_stream(16)) == "");
  CHECK(other.launched == 1);
  CHECK(run_on(nullptr) == "");
  CHECK(mock->launched == 1);
}

}  // namespace
}  // namespace aicf::test
