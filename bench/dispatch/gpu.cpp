// The host time of a small GPU add through aicf, against launching the same kernel directly.
#include <fmt/core.h>

#include <aicf/aicf.hpp>
#include <deque>
#include <random>

#include "add.hpp"
#include "core/context.hpp"
#include "core/cuda/objects.hpp"
#include "measure.hpp"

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
    return {.count = 151, .repeats = 200, .settle = [this] { core::cuda::synchronize(stream); }};
  }

  Stream stream;
  int64_t count;
  core::cuda::Memory memory{3 * kCount * sizeof(float)};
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

}  // namespace

void measure_gpu() {
  const core::Device& gpu = core::Device::parse("cuda");
  const core::DeviceScope scope(gpu);
  const core::cuda::OwnedStream stream;
  fmt::print("\nGPU: {}, with a driver for CUDA {}\n", gpu.model(), gpu.driver_version());
  measure_plain_kernel("An add of 1,024 floats on a stream", stream.get());
  measure_plain_kernel("The same on the default stream", nullptr);
  measure_bundled_variant(stream.get());
}

}  // namespace aicf::bench
