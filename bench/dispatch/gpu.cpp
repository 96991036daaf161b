// The host time of a small GPU add through aicf, against launching the same kernel directly.
#include <fmt/core.h>

#include <aicf/aicf.hpp>
#include <deque>
#include <random>

#include "add.hpp"
#include "core/api/context.hpp"
#include "measure.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::bench {
namespace {

constexpr int64_t kCount = 1024;

struct Add {
  explicit Add(Stream on, int64_t length = kCount) : stream(on), count(length) {}

  [[nodiscard]] float* part(int index) const {
    return reinterpret_cast<float*>(memory.data()) + index * kCount;
  }
  /// Few enough launches at a time that the queue never fills, which would time the GPU instead.
  [[nodiscard]] Rounds rounds() const {
    return {
        .count = 151, .repeats = 200, .settle = [this] { platform::cuda::synchronize(stream); }};
  }

  Stream stream;
  int64_t count;
  platform::cuda::Memory memory{3 * kCount * sizeof(float)};
  Tensor a{part(0), AICF_F32, {count}, cuda()};
  Tensor b{part(1), AICF_F32, {count}, cuda()};
  Tensor out{part(2), AICF_F32, {count}, cuda()};
  Operands inputs{a, b};
  Operands outputs{out};
  AicfRequest request = detail::request("add", inputs, outputs, {.stream = stream});
};

void measure_plain_kernel(const char* title, Stream stream) {
  core::Context context({.plugins = {add_plugin()},
                         .ignore_environment = true,
                         .parsed_manifest = loader::Manifest{.bundled = false}});
  const Add add(stream);
  std::deque<Add> others;
  for (int i = 0; i < 64; ++i) others.emplace_back(stream, kCount - i);
  std::vector<size_t> order(4096);
  std::mt19937 random(std::random_device{}());
  for (size_t& index : order) index = random() % others.size();
  for (const Add& other : others) detail::check(aicf_run(&context, &other.request));
  AicfPlan* plan = nullptr;
  detail::check(aicf_plan_create(&context, &add.request, &plan));
  compare(
      title,
      {looping("the kernel, launched directly",
               [&] { launch_add(add.part(0), add.part(1), add.part(2), kCount, stream); }),
       looping("aicf_run", [&] { detail::check(aicf_run(&context, &add.request)); }),
       looping("aicf_run, 64 lengths in a random order",
               [&, turn = size_t{0}]() mutable {
                 detail::check(aicf_run(&context, &others[order[turn++ % order.size()]].request));
               }),
       looping("aicf_plan_launch",
               [&] { detail::check(aicf_plan_launch(plan, &add.request, nullptr, 0)); })},
      add.rounds());
  aicf_plan_release(plan);
}

void measure_bundled_variant(Stream stream) {
  core::Context context;
  const Add add(stream);
  const auto problem = core::Problem::of(context.registry()->op("add"), add.request);
  const core::Selection selection = context.explain(problem);
  if (selection.chosen() == nullptr || selection.prepared->workspace_size() != 0) return;

  core::CallFrame frame(problem);
  frame.input(0).data = add.part(0);
  frame.input(1).data = add.part(1);
  frame.output(0).data = add.part(2);
  frame.call().stream = stream;
  frame.call().state = selection.prepared->state();
  const KernelVariant& variant = selection.chosen()->variant->descriptor();
  compare("The same add by " + selection.chosen()->id,
          {looping("its `launch`, called directly",
                   [&] { variant.launch(variant.user_data, &frame.call()); }),
           looping("aicf_run", [&] { detail::check(aicf_run(&context, &add.request)); })},
          add.rounds());
}

/// A norm and a GEMM on a number of rows that cycles through so many lengths.
Contender layer_over(int64_t lengths, const platform::cuda::Memory& memory, Stream stream) {
  constexpr int64_t kWidth = 64;
  const auto part = [&](int index, int64_t rows) {
    return Tensor(memory.data() + index * (memory.size() / 4), AICF_BF16, {rows, kWidth}, cuda());
  };
  const auto context = std::make_shared<Context>();
  Contender contender =
      looping(fmt::format("{} shapes", 2 * lengths), [=, turn = int64_t{0}]() mutable {
        const int64_t rows = 1 + turn++ % lengths;
        context->run("rms_norm", {part(0, rows)}, {part(1, rows)}, {.stream = stream});
        context->run("gemm", {part(1, rows), part(2, kWidth).transposed()}, {part(3, rows)},
                     {.stream = stream});
      });
  contender.run(static_cast<int>(2 * lengths));
  return contender;
}

void measure_many_shapes(Stream stream) {
  const platform::cuda::Memory memory(uint64_t{32} << 20);
  std::vector<Contender> contenders;
  for (const int64_t lengths : {1'000, 2'500, 10'000, 30'000, 40'000}) {
    contenders.push_back(layer_over(lengths, memory, stream));
  }
  compare("A norm and a GEMM, cycling through shapes", contenders,
          {.count = 41, .repeats = 100, .settle = [=] { platform::cuda::synchronize(stream); }});
}

/// Such a call also records an event, by which its workspace is later known to be idle.
void measure_with_workspace(Stream stream) {
  const Context context;
  const platform::cuda::Memory memory(uint64_t{32} << 20);
  const Tensor x(memory.data(), AICF_F32, {1 << 20}, cuda());
  const Tensor sum(memory.data() + (8 << 20), AICF_F32, {}, cuda());
  const Plan plan = context.plan("reduce", {x}, {sum});
  compare("A sum of 2^20 floats, which needs workspace",
          {looping("aicf_plan_launch",
                   [&] {
                     plan.launch({x}, {sum}, {.stream = stream}, memory.data() + (16 << 20),
                                 plan.workspace_size());
                   }),
           looping("aicf_run", [&] { context.run("reduce", {x}, {sum}, {.stream = stream}); })},
          {.count = 101, .repeats = 100, .settle = [=] { platform::cuda::synchronize(stream); }});
}

}  // namespace

void measure_gpu() {
  const core::Device& gpu = core::Device::parse("cuda");
  const core::DeviceScope scope(gpu);
  const platform::cuda::OwnedStream stream;
  fmt::print("\nGPU: {}, with a driver for CUDA {}\n", gpu.model(), gpu.driver_version());
  measure_plain_kernel("An add of 1,024 floats on a stream", stream.get());
  measure_plain_kernel("The same on the default stream", nullptr);
  measure_bundled_variant(stream.get());
  measure_with_workspace(stream.get());
  measure_many_shapes(stream.get());
}

}  // namespace aicf::bench
