// Prefill on Hopper. One block stays on each SM and takes job after job. A producer warpgroup works
// out the jobs and loads their tiles, and two or three consumers take turns on the tensor cores.
//
//   q, k, v ──TMA──► rings ──wgmma──► scores ──softmax──► weights ──wgmma──► sums ──► output
#include "kernels.hpp"
#include "wgmma_consumer.cuh"
#include "wgmma_producer.cuh"
#include "wgmma_workspace.cuh"

namespace aicf::attention {
namespace {

template <class Config>
__global__ void __launch_bounds__(Config::kThreads, 1)
    wgmma_prefill(const __grid_constant__ WgmmaArguments arguments) {
  Rings<Config> rings{tile::SharedMemory()};
  const int warpgroup = tile::warpgroup_index();
  if (warpgroup == Config::kConsumers) {
    tile::give_up_registers<Config::kProducerRegisters>();
    produce(arguments, rings);
  } else {
    tile::take_more_registers<Config::kConsumers, Config::kProducerRegisters>();
    Consumer<Config>(arguments, rings, warpgroup).run();
  }
}

template <class Config>
void launch_as(const sdk::Call& call, const Plan& plan) {
  const Jobs jobs(sdk::Attention(call), plan.tiling);
  const int box_keys = jobs.call.is_paged() ? plan.tiling.key_align : plan.tiling.keys;
  const auto [drawn, spans] = fill_workspace(call, jobs.call, plan);
  const WgmmaArguments arguments{
      .q = tile::tensor_load<typename Config::QTile>(call.input(AICF_ATTENTION_Q),
                                                     {1, plan.tiling.heads, plan.tiling.queries}),
      .k =
          tile::tensor_load<typename Config::KTile>(call.input(AICF_ATTENTION_K), {1, 1, box_keys}),
      .v =
          tile::tensor_load<typename Config::VTile>(call.input(AICF_ATTENTION_V), {1, 1, box_keys}),
      .jobs = jobs,
      .rule = ScoreRule(jobs.call, spans),
      .box_keys = box_keys,
      .drawn = drawn};
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>(jobs.count(), call.device().sm_count));
  sdk::launch_kernel(call, wgmma_prefill<Config>,
                     {blocks, Config::kThreads, Config::kSharedBytes, 1, /*overlap=*/true},
                     arguments);
}

template <int D, int Dv, int Consumers, int TileKeys, Masks TakenMasks = Masks::kNone>
PrefillKernel kernel(double rate) {
  using Bf16 = WgmmaConfig<__nv_bfloat16, D, Dv, Consumers, TileKeys, TakenMasks>;
  using F16 = WgmmaConfig<__half, D, Dv, Consumers, TileKeys, TakenMasks>;
  const auto load = [](const sdk::Call& call, Plan&) {
    sdk::load_kernel(reset_counter);
    if (TakenMasks == Masks::kBool) sdk::load_kernel(find_spans);
    sdk::load_kernel(is_bf16(call) ? wgmma_prefill<Bf16> : wgmma_prefill<F16>, F16::kSharedBytes);
  };
  const auto launch = [](const sdk::Call& call, const Plan& plan) {
    is_bf16(call) ? launch_as<Bf16>(call, plan) : launch_as<F16>(call, plan);
  };
  return {{D, Dv, 64, Consumers, TileKeys, TakenMasks, rate}, {load, launch}};
}

}  // namespace

uint64_t wgmma_workspace(const sdk::Call& call, const Plan& plan) {
  const uint64_t spans = plan.finds_spans ? MaskSpans(sdk::Attention(call)).count() : 0;
  return (plan.draws_jobs ? sizeof(uint32_t) : 0) + spans * sizeof(Span);
}

const std::vector<PrefillKernel>& wgmma_prefill_kernels() {
  static const std::vector<PrefillKernel> kernels{kernel<64, 64, 2, 128, Masks::kAdded>(3.2),
                                                  kernel<64, 64, 2, 128, Masks::kBool>(3.2),
                                                  kernel<64, 64, 3, 128>(3.9),
                                                  kernel<64, 64, 2, 208>(3.3),
                                                  kernel<96, 96, 2, 128>(4.2),
                                                  kernel<128, 128, 2, 128, Masks::kAdded>(4.65),
                                                  kernel<128, 128, 2, 128, Masks::kBool>(4.65),
                                                  kernel<128, 128, 2, 176>(4.85),
                                                  kernel<192, 128, 2, 128>(5.0),
                                                  kernel<256, 256, 2, 80>(5.3),
                                                  kernel<256, 256, 2, 64, Masks::kAdded>(5.05),
                                                  kernel<256, 256, 2, 64, Masks::kBool>(5.05)};
  return kernels;
}

}  // namespace aicf::attention
