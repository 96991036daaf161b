// How the parts of a decode merge: those of a block's warps, and then those of a job's blocks.
#pragma once

#include "decode_shared.cuh"

namespace aicf::attention {

/// Calls `visit(row, column, the row's output)` for the `first`th four columns of a job's result
/// and each `step`th after.
template <class Config, class Visitor>
AICF_DEVICE void for_each_result(const DecodeArguments& arguments, const Job& job, int first,
                                 int step, Visitor&& visit) {
  constexpr int kPerRow = Config::CacheTile::kColumns / 4;
  const Jobs& jobs = arguments.jobs;
#pragma unroll 1
  for (int index = first; index < arguments.rows() * kPerRow; index += step) {
    const int row = index / kPerRow;
    const int column = index % kPerRow * 4;
    auto* out = address_of<typename Config::Element>(jobs.call.out, job, jobs.row(job, 0, row));
    if (out != nullptr && column < jobs.call.dv) visit(row, column, out);
  }
}

/// Takes the warps' parts in `memory` to the output, or to the workspace for the second kernel.
template <class Config>
AICF_DEVICE void merge_block(const DecodeArguments& arguments, const Job& job,
                             [[maybe_unused]] int split, void* memory) {
  using Part = typename Config::Part;
  const sdk::Attention& call = arguments.jobs.call;
  Part* parts = static_cast<Part*>(memory);
  Part* merged = parts + 16 * kDecodeWarps;
  const int key_warps = arguments.key_warps();
  const bool in_cluster = arguments.split_count > 1 && arguments.parts == nullptr;
  if (key_warps == 1) merged = parts;
  if (arguments.parts != nullptr) {
    merged = static_cast<Part*>(arguments.parts) + int64_t{blockIdx.x} * arguments.rows();
  }
  if (key_warps > 1 || !in_cluster) {
    for_each_result<Config>(
        arguments, job, threadIdx.x, kDecodeThreads, [&](int row, int column, auto* out) {
          const Partial part = merge_parts<kDecodeWarps>(key_warps, [&](int key_warp) {
            return parts[16 * key_warp * arguments.row_warps() + row].get(column);
          });
          if (arguments.split_count == 1)
            return finish(call, out, column, part, arguments.aligned.out);
          merged[row].put(column, part);
        });
  }
#if __CUDA_ARCH__ >= 900
  if (!in_cluster) return;
  tile::sync_cluster();
  // A warp takes 32 results at a time, and the blocks take turns.
  const int first =
      (threadIdx.x / tile::kWarpSize * arguments.split_count + split) * tile::kWarpSize +
      tile::lane_index();
  for_each_result<Config>(arguments, job, first, kDecodeThreads * arguments.split_count,
                          [&](int row, int column, auto* out) {
                            const Partial whole = merge_parts<kLargestCluster>(
                                arguments.split_count,
                                [&](int rank) { return merged[row].get_from_block(column, rank); });
                            finish(call, out, column, whole, arguments.aligned.out);
                          });
  tile::meet_cluster();  // shared memory must outlive the others' reads
#endif
}

/// The second kernel. A block has 32 results of a job, and each of its warps up to eight parts.
template <class Config>
__global__ void __launch_bounds__(kMostSplits / kLargestCluster * tile::kWarpSize, 1)
    merge(const __grid_constant__ DecodeArguments arguments) {
  __shared__ float4 sums[kMostSplits / kLargestCluster][tile::kWarpSize];
  __shared__ float2 weights[kMostSplits / kLargestCluster][tile::kWarpSize];
  constexpr int kPerRow = Config::CacheTile::kColumns / 4;
  const Jobs& jobs = arguments.jobs;
  tile::let_next_kernel_start();
  if (jobs.call.is_uneven()) tile::wait_for_earlier_kernels();
  const Job job = jobs.at(blockIdx.x);
  const int lane = tile::lane_index();
  const int row = (blockIdx.y * tile::kWarpSize + lane) / kPerRow;
  const int column = (blockIdx.y * tile::kWarpSize + lane) % kPerRow * 4;
  auto* out = address_of<typename Config::Element>(jobs.call.out, job, jobs.row(job, 0, row));
  const bool exists = out != nullptr && column < jobs.call.dv;
  const int warp = threadIdx.x / tile::kWarpSize;
  const int first = warp * kLargestCluster;
  const auto* parts = static_cast<const typename Config::Part*>(arguments.parts) +
                      (int64_t{blockIdx.x} * arguments.split_count + first) * arguments.rows() +
                      row;
  tile::wait_for_earlier_kernels();

  Partial whole;
  if (exists) {
    whole = merge_parts<kLargestCluster>(
        min(arguments.split_count - first, kLargestCluster),
        [&](int split) { return parts[split * arguments.rows()].get(column); });
  }
  if (blockDim.x > tile::kWarpSize) {
    sums[warp][lane] = whole.sums;
    weights[warp][lane] = {whole.maximum, whole.total};
    __syncthreads();
    if (warp > 0) return;
    whole =
        merge_parts<kMostSplits / kLargestCluster>(blockDim.x / tile::kWarpSize, [&](int other) {
          return Partial{sums[other][lane], weights[other][lane].x, weights[other][lane].y};
        });
  }
  if (exists) finish(jobs.call, out, column, whole, arguments.aligned.out);
}

}  // namespace aicf::attention
