// Prefill by mma.sync, for sm_80 and later and for any layout. A block of four warps has one job,
// and each warp a quarter of its rows. There is one tile of keys and one of values: each loads
// while the other is multiplied.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/row_store.cuh>
#include <aicf/tile/warp_accumulator.cuh>

#include "gather.cuh"
#include "kernels.hpp"

namespace aicf::attention {
namespace {

struct Arguments {
  Jobs jobs;
  ScoreRule rule;
  Alignment aligned;
};

template <class T, int D, int Rows, int TileKeys>
struct Tiles {
  tile::SharedTile<T, Rows, D> q;
  tile::SharedTile<T, TileKeys, D> k, v;
  Job job;
};

/// An output of any layout is written from the warp's own rows of a shared tile.
template <class T, class Sums, class Tile>
AICF_DEVICE void store_unaligned(const Jobs& jobs, const Job& job, const Sums& sums, Tile& staging,
                                 int first_row) {
  __syncwarp();
  tile::for_each_in_rows(sums, [&](float value, int slot, int distance) {
    tile::store_element(&staging(first_row + tile::row_in_slot<Sums>(slot),
                                 tile::first_column_of_lane() + distance),
                        value);
  });
  __syncwarp();
#pragma unroll 1
  for (int row = first_row; row < first_row + Sums::kRows; ++row) {
    T* out = address_of<T>(jobs.call.out, job, jobs.row(job, 0, row));
    if (out == nullptr) continue;
#pragma unroll 1
    for (int column = threadIdx.x % tile::kWarpSize; column < jobs.call.dv;
         column += tile::kWarpSize) {
      out[column * jobs.call.out.element_stride] = staging(row, column);
    }
  }
}

template <class T, int D, int Rows, int TileKeys, Masks TakenMasks>
__global__ void __launch_bounds__(Gather<T>::kThreads, 2)
    mma_prefill(const __grid_constant__ Arguments arguments) {
  using Scores = tile::WarpAccumulator<Rows / 4, TileKeys>;
  using CacheTile = tile::SharedTile<T, TileKeys, D>;
  const auto& [jobs, rule, aligned] = arguments;
  auto& [q, k, v, job] = *tile::SharedMemory().take<Tiles<T, D, Rows, TileKeys>>();
  tile::wait_for_earlier_kernels();
  if (threadIdx.x == 0) job = jobs.at(blockIdx.x);
  __syncthreads();
  if (tile::uniform(job.queries) == 0) return;
  const int first_key = tile::uniform(jobs.first_key(job, job.first_tile));
  const int end_key = tile::uniform(jobs.first_key(job, job.end_tile));

  const Gather<T> gather(jobs, job, aligned);
  auto share = gather.template find<CacheTile>(first_key);
  gather.queries(q);
  gather.keys(k, share);
  tile::commit_copies();

  const int first_row = tile::warp_index() * Scores::kRows;
  Scoring<T, Scores, TakenMasks> scoring(jobs, rule, 0, first_row);
  scoring.start(job);
  tile::WarpAccumulator<Scores::kRows, D> sums;
#pragma unroll 1
  for (int key = first_key; key < end_key; key += TileKeys) {
    tile::wait_for_copies<0>();
    gather.values(v, share);
    tile::commit_copies();
    share = gather.template find<CacheTile>(key + TileKeys);
    Scores scores(first_row);
    scores.add_product(q, k.transposed(), [](int) {});

    tile::wait_for_copies<0>();
    if (key + TileKeys < end_key) gather.keys(k, share);
    tile::commit_copies();
    tile::rescale_rows(sums, scoring.weigh(scores, job, key));
    sums.add_product(tile::to_factor<T>(scores), v);
  }

  tile::let_next_kernel_start();
  tile::scale_rows(sums, scoring.softmax.inverse_totals());
  if (!aligned.out) return store_unaligned<T>(jobs, job, sums, q, first_row);
  tile::store_rows<T>(sums, static_cast<int>(jobs.call.dv), [&](int row) {
    return address_of<T>(jobs.call.out, job, jobs.row(job, 0, first_row + row));
  });
}

template <int D, int Rows, int TileKeys, Masks TakenMasks>
PrefillKernel kernel(double rate) {
  static constexpr size_t kSharedBytes = sizeof(Tiles<__half, D, Rows, TileKeys>);
  static_assert(kSharedBytes <= 99 * 1024, "the tiles do not fit in a GeForce's shared memory");
  static constexpr auto function = [](const sdk::Call& call) {
    return is_bf16(call) ? mma_prefill<__nv_bfloat16, D, Rows, TileKeys, TakenMasks>
                         : mma_prefill<__half, D, Rows, TileKeys, TakenMasks>;
  };
  const auto load = [](const sdk::Call& call, Plan&) {
    sdk::load_kernel(function(call), kSharedBytes);
  };
  const auto launch = [](const sdk::Call& call, const Plan& plan) {
    const Jobs jobs(sdk::Attention(call), plan.tiling);
    sdk::launch_kernel(call, function(call),
                       {jobs.count(), Gather<__half>::kThreads, kSharedBytes, 1, /*overlap=*/true},
                       Arguments{jobs, ScoreRule(jobs.call), Alignment(call, plan.tiling)});
  };
  return {{D, D, Rows, 1, TileKeys, TakenMasks, rate}, {load, launch}};
}

}  // namespace

const std::vector<PrefillKernel>& mma_prefill_kernels() {
  static const std::vector<PrefillKernel> kernels{
      kernel<64, 128, 64, Masks::kNone>(2.2), kernel<64, 64, 64, Masks::kAny>(1.9),
      kernel<128, 128, 64, Masks::kNone>(2.7), kernel<128, 64, 64, Masks::kAny>(2.1),
      kernel<256, 64, 64, Masks::kAny>(2.3)};
  return kernels;
}

}  // namespace aicf::attention
