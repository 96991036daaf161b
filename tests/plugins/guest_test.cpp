// The bundled GPU plugins in a process that has other work, captures, resets and green contexts.
#include <doctest/doctest.h>

#include <array>
#include <optional>
#include <thread>

#include "core/api/context.hpp"
#include "core/dispatch/dispatcher.hpp"
#include "platform/cuda/objects.hpp"
#include "plugins/runner.hpp"
#include "support/events.hpp"
#include "support/skip.hpp"

namespace aicf::test {
namespace {

namespace driver = platform::cuda;

constexpr const char* kWaitPtx = R"(
.version 7.0
.target sm_50
.address_size 64
.visible .entry wait(.param .u64 flag, .param .u64 ticks) {
  .reg .u64 %address, %end, %now;
  .reg .u32 %value;
  .reg .pred %go;
  ld.param.u64 %address, [flag];
  ld.param.u64 %end, [ticks];
  mov.u64 %now, %clock64;
  add.u64 %end, %end, %now;
again:
  ld.volatile.global.u32 %value, [%address];
  mov.u64 %now, %clock64;
  setp.lt.u64 %go, %now, %end;
  setp.eq.and.u32 %go, %value, 0, %go;
  @%go bra again;
  ret;
})";

/// A kernel that runs until this ends, as a posted receive does, or for ten seconds at most.
class PostedReceive {
 public:
  PostedReceive() {
    driver::call("cuMemAllocHost_v2", &flag_, sizeof *flag_);
    *flag_ = 0;
    driver::launch(module_.function("wait"), 1, 1, stream_.get(), flag_, uint64_t{20'000'000'000});
    ended_.record(stream_.get());
  }
  ~PostedReceive() {
    *flag_ = 1;
    driver::try_call("cuMemFreeHost", flag_);
  }
  PostedReceive(const PostedReceive&) = delete;
  PostedReceive& operator=(const PostedReceive&) = delete;

  /// It is not, once anything has waited for the device.
  [[nodiscard]] bool is_pending() const { return !has_happened(ended_); }

 private:
  driver::Module module_{kWaitPtx};
  driver::OwnedStream stream_;
  driver::Event ended_;
  volatile uint32_t* flag_ = nullptr;
};

/// A stream of a green context.
class GreenStream {
 public:
  /// Without `in_clusters`, the SMs may lie so far apart that only pairs can form a cluster.
  GreenStream(unsigned sm_count, bool in_clusters) {
    using Resource = std::array<uint64_t, 18>;
    Resource all{};
    Resource part{};
    unsigned groups = 1;
    driver::Handle description = nullptr;
    driver::call("cuDeviceGetDevResource", 0, &all, 1);
    driver::call("cuDevSmResourceSplitByCount", &part, &groups, &all, driver::Handle{},
                 in_clusters ? 0U : 1U, sm_count);
    driver::call("cuDevResourceGenerateDesc", &description, &part, 1U);
    driver::call("cuGreenCtxCreate", &green_, description, 0, 1U);
    driver::call("cuGreenCtxStreamCreate", &stream_, green_, 1U, 0);
  }
  ~GreenStream() {
    driver::try_call("cuStreamDestroy_v2", stream_);
    driver::try_call("cuGreenCtxDestroy", green_);
  }
  GreenStream(const GreenStream&) = delete;
  GreenStream& operator=(const GreenStream&) = delete;

  [[nodiscard]] Stream get() const { return stream_; }

 private:
  driver::Handle green_ = nullptr;
  Stream stream_ = nullptr;
};

struct Guest {
  void start() {
    context.emplace(core::ContextOptions{.ignore_environment = true,
                                         .plan_capacity = 2,
                                         .idle_time = std::chrono::milliseconds(40)});
  }

  /// A GEMM by cuBLAS, a sum that needs workspace, and a ReLU of this length.
  void work(int64_t length = 100) const {
    const auto matrix = [&](int index) {
      return Tensor(memory.data() + (index << 20), AICF_F32, {256, 256}, cuda());
    };
    run("gemm", {matrix(0), matrix(1)}, {matrix(2)}, "cublas/gemm");
    run("reduce", {Tensor(memory.data(), AICF_F32, {1 << 22}, cuda())},
        {Tensor(memory.data() + (16 << 20), AICF_F32, {}, cuda())});
    const Tensor x(memory.data(), AICF_F32, {length}, cuda());
    run("relu", {x}, {x});
  }
  void run(const char* op, const Operands& inputs, const Operands& outputs,
           const char* variant = nullptr) const {
    context->run(
        detail::request(op, inputs, outputs, {.stream = stream.get(), .variant = variant}));
  }

  core::DeviceScope scope{core::Device::of(cuda())};
  driver::OwnedStream stream;
  driver::Memory memory{17 << 20};
  std::optional<core::Context> context;
};

TEST_CASE_FIXTURE(Guest, "ending plans, workspace, graphs and a context waits for no other work") {
  start();
  for (int length = 1; length <= 200; ++length) work(length);  // loading a kernel may wait
  // So may cuGraphInstantiate, whatever the graph holds.
  auto executable = std::make_optional<driver::Graph>(stream.get(), [&] { work(); });
  driver::synchronize_device();

  const PostedReceive receive;
  for (int length = 1; length <= 200; ++length) work(length);
  executable->launch(stream.get());
  executable.reset();
  driver::Handle captured = nullptr;
  driver::call("cuStreamBeginCapture_v2", stream.get(), 0);
  work();
  driver::call("cuStreamEndCapture", stream.get(), &captured);
  driver::call("cuGraphDestroy", captured);
  while (context->dispatcher().workspace_bytes() != 0 && receive.is_pending()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  CHECK(receive.is_pending());
  work();
  context.reset();
  CHECK(receive.is_pending());
}

TEST_CASE_FIXTURE(Guest, "idle workspace goes back to the driver") {
  start();
  work();
  const uint64_t with_workspace = driver::free_memory();
  context->dispatcher().free_unused();
  CHECK(driver::free_memory() >= with_workspace + (32 << 20));
}

TEST_CASE_FIXTURE(Guest,
                  "ending a context that has used cuBLAS leaves another thread's capture alone") {
  start();
  work();
  const driver::Graph graph(stream.get(), [&] {
    driver::fill_async(memory.data(), 0, 4, stream.get());
    std::jthread([&] {
      context.reset();
      CHECK(aicf_free_unused(nullptr) == AICF_OK);
    });
  });
  CHECK(graph.node_count() == 1);
}

TEST_CASE("every variant is right on a green context") {
  if (driver::find_symbol("cuGreenCtxStreamCreate") == nullptr) {
    return skip("this driver has no green contexts");
  }
  const core::DeviceScope scope(core::Device::of(cuda()));
  const std::array streams{GreenStream(16, true), GreenStream(8, true), GreenStream(6, false)};
  for (const char* line :
       {"softmax f32:2x1048576", "rms_norm bf16:3x262144", "softmax f32:65536x8 axis=0",
        "reduce f32:1000000", "gemm bf16:900x768 bf16:600x768.T",
        "gemm bf16:16x8192 bf16:256x8192.T"}) {
    const Problem problem(line);
    for (const GreenStream& stream : streams) check_variants(problem, stream.get());
  }
}

TEST_CASE("every variant is right after a device reset, and a context may end after one") {
  std::optional<Context> context(std::in_place, ContextOptions{.ignore_environment = true});
  for (int round = 0; round < 2; ++round) {
    for (const char* line :
         {"gemm bf16:64x333 bf16:333x48", "gemm f32:64x64 f32:64x64", "softmax f32:2x262144"}) {
      check_variants(line);
      run(*context, Problem(line));
    }
    driver::call("cuDevicePrimaryCtxReset_v2", 0);
  }
  context.reset();
  unsigned flags = 0;
  int is_active = 1;
  driver::call("cuDevicePrimaryCtxGetState", 0, &flags, &is_active);
  CHECK(is_active == 0);
}

}  // namespace
}  // namespace aicf::test
