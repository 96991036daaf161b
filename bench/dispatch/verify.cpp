// What verifying a foreign GEMM costs a server that sees 5,000 lengths.
#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <aicf/tensor.hpp>
#include <array>
#include <chrono>
#include <numeric>
#include <random>

#include "core/api/context.hpp"
#include "measure.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::bench {
namespace {

constexpr int64_t kLengths = 5000;

struct Layer {
  const char* example;
  AicfDtype dtype;
  int64_t width;
  const core::Device* device;
  std::array<void*, 3> data;  // input, weight and output
};

/// Seconds. The plans are made alone, since the launches would cost the same with any gate.
double time_to_plan(const Layer& layer, const core::Context& context,
                    std::span<const int64_t> lengths) {
  const auto begun = std::chrono::steady_clock::now();
  const AicfDevice device = layer.device->id();
  const Tensor stored(layer.data[1], layer.dtype, {layer.width, layer.width}, device);
  const Tensor weight = layer.device->is_gpu() ? stored.transposed() : stored;
  for (const int64_t rows : lengths) {
    const Tensor input(layer.data[0], layer.dtype, {rows, layer.width}, device);
    const Tensor output(layer.data[2], layer.dtype, {rows, layer.width}, device);
    const std::array tensors{&input.desc(), &weight.desc(), &output.desc()};
    const AicfRequest request{
        AICF_REQUEST_SIZE, "gemm", tensors.data(), &tensors[2], 2, 1, nullptr, nullptr, nullptr, 0};
    AicfPlan* plan = nullptr;
    if (aicf_plan_create(const_cast<core::Context*>(&context), &request, &plan) != AICF_OK) {
      throw std::runtime_error(aicf_last_error());
    }
    aicf_plan_release(plan);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - begun).count();
}

void measure_layer(const Layer& layer) {
  const std::filesystem::path cache =
      std::filesystem::temp_directory_path() / fmt::format("aicf-bench-{}", std::random_device()());
  std::vector<int64_t> lengths(kLengths);
  std::iota(lengths.begin(), lengths.end(), 1);
  std::ranges::shuffle(lengths, std::mt19937(0));  // NOLINT(bugprone-random-generator-seed)
  const auto run = [&](std::optional<loader::GateLevel> gate, size_t count) {
    const core::Context context(
        {.cache_folder = base::to_utf8(cache),
         .plugin_files = {base::to_utf8(build_folder() / "examples" / layer.example)},
         .ignore_environment = true,
         .parsed_manifest = loader::Manifest{.bundled = false, .gate = gate}});
    return time_to_plan(layer, context, std::span(lengths).first(count));
  };
  fmt::print("\n{} on {}: {} lengths, times {} x {}\n", layer.example, layer.device->model(),
             kLengths, layer.width, layer.width);
  fmt::print("  the whole check and one length   {:.2f} s\n", run({}, 1));
  fmt::print("  all lengths, gate = \"load\"       {:.2f} s\n",
             run(loader::GateLevel::kLoad, kLengths));
  fmt::print("  all lengths, verified            {:.2f} s\n", run({}, kLengths));
  fmt::print("  all lengths, remembered          {:.2f} s\n", run({}, kLengths));
  remove_all(cache);
}

}  // namespace

void measure_verifying() {
  for (const int64_t width : {64, 256}) {
    std::vector<float> memory(3 * kLengths * width);
    measure_layer({"my_gemm_fast",
                   AICF_F32,
                   width,
                   &core::Device::cpu(),
                   {memory.data(), &memory[kLengths * width], &memory[2 * kLengths * width]}});
  }
  if (core::Device::gpu_count() == 0) return;
  constexpr int64_t kWidth = 4096;
  constexpr int64_t kBytes = 2 * kLengths * kWidth;
  const core::Device& gpu = core::Device::parse("cuda");
  const core::DeviceScope scope(gpu);
  const platform::cuda::Memory memory(3 * kBytes);
  measure_layer({"hopper_gemm",
                 AICF_BF16,
                 kWidth,
                 &gpu,
                 {memory.data(), memory.data() + kBytes, memory.data() + 2 * kBytes}});
}

}  // namespace aicf::bench
