// The steps of an expert layer around its GEMMs. A *pair* is a token with one of its slots, and its
// *place* is its row among all pairs, sorted by expert. None of them uses an atomic.
#pragma once

#include <aicf/tile/global.cuh>
#include <aicf/tile/overlap.cuh>

#include "run_table.cuh"

namespace aicf::quantized::experts {

constexpr int kRouteThreads = 1024;
constexpr int kRowThreads = 128;  // each moves 8 elements

struct Routing {
  /// The expert of a pair, or -1 if its index is out of range.
  AICF_DEVICE int expert_of(int token, int slot) const {
    const int64_t at = token * token_stride + slot * slot_stride;
    const int64_t index = has_wide_indices ? static_cast<const int64_t*>(indices)[at]
                                           : static_cast<const int32_t*>(indices)[at];
    return index >= 0 && index < experts ? static_cast<int>(index) : -1;
  }

  const void* indices;
  int64_t token_stride;
  int64_t slot_stride;
  bool has_wide_indices;
  int experts;
  int top;
  int* places;  // [token][slot], with -1 for a pair that is skipped
  int* ends;
  tile::GlobalMatrix x, weights, out;
  uint4* sorted;  // [place][column / 8]: first the tokens, and in the end the experts' results
};

/// Each block finds the places of one expert's pairs.
__global__ void __launch_bounds__(kRouteThreads) route(const __grid_constant__ Routing routing) {
  __shared__ int2 of_warps[tile::kWarpSize];
  const int expert = blockIdx.x;
  const int pairs = routing.x.rows * routing.top;
  const auto expert_of = [&](int pair) {
    const int token = tile::quotient(pair, routing.top);
    return routing.expert_of(token, pair - token * routing.top);
  };
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  int before = 0;
  int own = 0;
#pragma unroll 8
  for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    const int other = expert_of(pair);
    before += other >= 0 && other < expert;
    own += other == expert;
  }
  const int2 in_warp{running_sum_in_warp(before), running_sum_in_warp(own)};
  const int warp = threadIdx.x / tile::kWarpSize;
  if (tile::lane_index() == tile::kWarpSize - 1) of_warps[warp] = in_warp;
  __syncthreads();
  const int lane = tile::lane_index();
  const int2 other = lane < blockDim.x / tile::kWarpSize ? of_warps[lane] : int2{};
  int place = __reduce_add_sync(~0U, other.x + (lane < warp ? other.y : 0)) + in_warp.y - own;
  if (own != 0 || expert == 0) {
#pragma unroll 8
    for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
      const int named = expert_of(pair);
      if (named == expert) routing.places[pair] = place++;
      if (named < 0 && expert == 0) routing.places[pair] = -1;
    }
  }
  if (threadIdx.x == blockDim.x - 1) routing.ends[expert] = place;
}

/// A block takes one token's stretch of columns, here and in `combine`.
__global__ void __launch_bounds__(kRowThreads) scatter(const __grid_constant__ Routing routing) {
  const int token = blockIdx.x;
  const int piece = blockIdx.y * kRowThreads + threadIdx.x;
  const int64_t pieces = routing.x.columns / 8;
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  if (piece >= pieces) return;
  const uint4 values =
      reinterpret_cast<const uint4*>(routing.x.address<uint16_t>({token, 0}))[piece];
#pragma unroll 4
  for (int slot = 0; slot < routing.top; ++slot) {
    const int place = routing.places[token * routing.top + slot];
    if (place >= 0) routing.sorted[place * pieces + piece] = values;
  }
}

template <class T>
__global__ void __launch_bounds__(kRowThreads) combine(const __grid_constant__ Routing routing) {
  constexpr int kAtOnce = 8;
  const int token = blockIdx.x;
  const int piece = blockIdx.y * kRowThreads + threadIdx.x;
  const int64_t pieces = routing.x.columns / 8;
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  if (piece >= pieces) return;
  float sums[8] = {};
  for (int first = 0; first < routing.top; first += kAtOnce) {
    int places[kAtOnce];
    float weights[kAtOnce];
    uint4 results[kAtOnce];
    const auto slot_at = [&](int i) { return min(first + i, routing.top - 1); };
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) places[i] = routing.places[token * routing.top + slot_at(i)];
    tile::with_type(routing.weights.type, [&]<class R>(R*) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        weights[i] = tile::load_element(routing.weights.address<R>({token, slot_at(i)}));
      }
    });
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const bool counts = places[i] >= 0 && first + i < routing.top;
      results[i] = counts ? routing.sorted[places[i] * pieces + piece] : uint4{};
      if (!counts) weights[i] = 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const uint32_t words[] = {results[i].x, results[i].y, results[i].z, results[i].w};
#pragma unroll
      for (int j = 0; j < 8; ++j)
        sums[j] = fmaf(weights[i], tile::unpack<T>(words[j / 2], j % 2), sums[j]);
    }
  }
  const auto word = [&](int i) { return tile::Format<T>::pack({sums[2 * i], sums[2 * i + 1]}); };
  reinterpret_cast<uint4*>(routing.out.address<T>({token, 0}))[piece] = {word(0), word(1), word(2),
                                                                         word(3)};
}

}  // namespace aicf::quantized::experts
