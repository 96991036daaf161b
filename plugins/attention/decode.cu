// Decode: few queries and many keys, so the cache's bytes are all that counts. It needs sm_80.
//
// All heads of a KV head are rows of one tile, so each key is read once. Several blocks share a
// job, and divide its live keys evenly, which suits any length without a schedule. Within a block,
// warps share the keys of each tile. Their parts merge in shared memory, and then the blocks' parts
// merge within a cluster, or in a second kernel.
//
//   cache ──cp.async──► stage ring ──mma.sync──► a warp's part ─► a block's part ─► output
#include <aicf/sdk/placement.hpp>
#include <bit>

#include "decode_merge.cuh"
#include "decode_walk.cuh"
#include "kernels.hpp"

namespace aicf::attention {
namespace {

template <class Config>
__global__ void __launch_bounds__(kDecodeThreads, 2)
    decode(const __grid_constant__ DecodeArguments arguments) {
  const auto [index, split] = arguments.splits.divide(blockIdx.x);
  const Jobs::Position position = arguments.jobs.position_of(index);
  if (blockIdx.x < arguments.early_blocks) prefetch_first_tiles<Config>(arguments, position, split);
  // Without lengths to read, the job too is worked out while the kernel before this one drains.
  if (arguments.jobs.call.is_uneven()) tile::wait_for_earlier_kernels();
  const Job job = arguments.jobs.at(position);
  tile::wait_for_earlier_kernels();
  if (job.queries == 0) return;
  auto* memory = tile::SharedMemory().take<typename Config::Stage>(kDecodeStages);
  attend<Config>(arguments, job, split, memory);
  tile::let_next_kernel_start();
  merge_block<Config>(arguments, job, split, memory);
}

bool needs_second_kernel(const Plan& plan) { return plan.splits > 1 && !plan.in_cluster; }

template <class Config>
sdk::LaunchShape shape_of(const sdk::Call& call, const Plan& plan, uint32_t jobs) {
  const unsigned blocks = jobs * plan.splits;
  const unsigned cluster = plan.in_cluster ? plan.splits : 1;
  // Larger clusters do not reach every SM, and so need to share some.
  return {blocks, kDecodeThreads,
          cluster > 2 ? Config::kSharedBytes
                      : sdk::shared_bytes_to_spread(call.device(), blocks, Config::kSharedBytes),
          cluster, /*overlap=*/true};
}

template <class Config>
void load_as(const sdk::Call& call, Plan& plan) {
  sdk::load_kernel(decode<Config>, call.device().shared_memory_per_block);
  sdk::load_kernel(merge<Config>);
  plan.in_cluster = plan.in_cluster && sdk::is_compiled_for_sm_90(decode<Config>, call.device()) &&
                    sdk::fits_cluster(decode<Config>, shape_of<Config>(call, plan, 1));
}

template <class Config>
void launch_as(const sdk::Call& call, const Plan& plan) {
  const Jobs jobs(sdk::Attention(call), plan.tiling);
  const Alignment aligned(call, plan.tiling);
  // With a window or a ragged batch, a block's first keys cannot be guessed from its index.
  const bool can_guess = aligned.cache && jobs.call.window() == jobs.call.keys &&
                         call.optional_input(AICF_ATTENTION_Q_OFFSETS) == nullptr;
  const DecodeArguments arguments{
      .jobs = jobs,
      .rule = ScoreRule(jobs.call),
      .aligned = aligned,
      .row_shift = std::countr_zero(unsigned(plan.row_warps)),
      .splits = engine::Divisor(plan.splits),
      .split_count = plan.splits,
      .rotates = plan.rotates,
      .parts = needs_second_kernel(plan) ? call.workspace() : nullptr,
      .early_blocks = can_guess ? unsigned(2 * call.device().sm_count) : 0};
  sdk::launch_kernel(call, decode<Config>, shape_of<Config>(call, plan, jobs.count()), arguments);
  if (!needs_second_kernel(plan)) return;
  const unsigned results =
      plan.tiling.heads * plan.tiling.queries * Config::CacheTile::kColumns / 4;
  sdk::launch_kernel(
      call, merge<Config>,
      {.grid = {jobs.count(), sdk::ceil_div(results, tile::kWarpSize)},
       .block = unsigned(sdk::ceil_div(plan.splits, kLargestCluster) * tile::kWarpSize),
       .overlap = true},
      arguments);
}

template <int D>
Kernel kernel() {
  using Bf16 = DecodeConfig<__nv_bfloat16, D>;
  using F16 = DecodeConfig<__half, D>;
  return {[](const sdk::Call& call, Plan& plan) {
            is_bf16(call) ? load_as<Bf16>(call, plan) : load_as<F16>(call, plan);
          },
          [](const sdk::Call& call, const Plan& plan) {
            is_bf16(call) ? launch_as<Bf16>(call, plan) : launch_as<F16>(call, plan);
          }};
}

}  // namespace

Kernel decode_kernel(int head_size) {
  return head_size == 64 ? kernel<64>() : head_size == 128 ? kernel<128>() : kernel<256>();
}

uint64_t decode_workspace(const sdk::Call& call, const Plan& plan) {
  if (!needs_second_kernel(plan)) return 0;
  const Jobs jobs(sdk::Attention(call), plan.tiling);
  const uint64_t row_bytes =
      sizeof(PartialRow<64>) + (padded_head_size(jobs.call) - 64) * sizeof(float);
  return row_bytes * plan.tiling.heads * plan.tiling.queries * jobs.count() * plan.splits;
}

}  // namespace aicf::attention
