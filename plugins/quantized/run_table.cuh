// The table of runs, which each block makes for itself, so that the host never reads the ends.
#pragma once

#include <aicf/tile/threads.cuh>

#include "jobs.hpp"

namespace aicf::quantized {

/// The sum of a value over this lane and those before it.
AICF_DEVICE int running_sum_in_warp(int value) {
#pragma unroll
  for (unsigned distance = 1; distance < tile::kWarpSize; distance *= 2) {
    const int before = __shfl_up_sync(~0U, value, distance);
    if (tile::lane_index() >= distance) value += before;
  }
  return value;
}

/// Every thread of the block calls this, once earlier kernels are done.
AICF_DEVICE void fill_run_table(const Jobs& jobs, RunStart* table) {
  if (jobs.experts == 0) return;
  const int runs = jobs.experts + 1;
  for (int run = threadIdx.x; run <= runs; run += blockDim.x) {
    table[run].row = jobs.first_row_of(run);
  }
  __syncthreads();
  if (threadIdx.x < tile::kWarpSize) {
    const int share = sdk::ceil_div(runs, tile::kWarpSize);
    const int first = min(runs, threadIdx.x * share);
    const int end = min(runs, first + share);
    // Ends that fall and rise again would count rows many times over.
    const auto capped = [&](int tiles) { return min(tiles, jobs.most_tiles); };
    const auto tiles_of = [&](int run) {
      return jobs.tiles_of(table[run + 1].row - table[run].row);
    };
    int own = 0;
#pragma unroll 1
    for (int run = first; run < end; ++run) own = capped(own + tiles_of(run));
    int tile = capped(running_sum_in_warp(own) - own);
    if (threadIdx.x == 0) table[0].tile = 0;
#pragma unroll 1
    for (int run = first; run < end; ++run) {
      table[run + 1].tile = tile = capped(tile + tiles_of(run));
    }
  }
  __syncthreads();
}

}  // namespace aicf::quantized
