// The GPU's variants of aicf.norm, aicf.store_qkv, aicf.route and aicf.advance.
#include <aicf/sdk/decode_store_qkv.cuh>

#include "advance.hpp"
#include "gpu.cuh"
#include "tally.cuh"

namespace aicf::decode {
namespace {

struct NormKernels {
  template <class T>
  static void load() {
    load_norm<T>();
  }
  template <class T>
  static void launch(const Call& call) {
    launch_norm<T>(call, Norm::of(call));
  }
};

struct StoreQkvKernels {
  template <class T>
  static void load() {
    load_store_qkv<T>();
  }
  template <class T>
  static void launch(const Call& call) {
    launch_store_qkv<T>(call, StoreQkv::of(call));
  }
};

/// Logits that a thread keeps in registers, so that one warp holds those of 128 experts.
constexpr int kHeldLogits = 4;

/// A block takes a row, and finds in each round the largest logit below the last one.
template <class T>
__global__ void __launch_bounds__(kMostThreads) route_rows(const __grid_constant__ Route route) {
  const auto experts = static_cast<uint32_t>(route.logits.columns);
  const auto top = static_cast<uint32_t>(route.indices.columns);
  const auto logit_of = [&](uint32_t expert) {
    return tile::load_element(&element<const T>(route.logits, expert, blockIdx.x));
  };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  float logits[kHeldLogits];
#pragma unroll
  for (int i = 0; i < kHeldLogits; ++i) {
    logits[i] = logit_of(min(threadIdx.x + i * blockDim.x, experts - 1));
  }
  const auto for_each_rank = [&](const auto& visit) {
    uint32_t expert = threadIdx.x;
#pragma unroll
    for (int i = 0; i < kHeldLogits; ++i, expert += blockDim.x) {
      if (expert < experts) visit(ranked(logits[i], expert));
    }
#pragma unroll 1
    for (; expert < experts; expert += blockDim.x) visit(ranked(logit_of(expert), expert));
  };

  BlockTally block;
  uint64_t last = 0;  // which less 1 is above every rank
  float largest = 0;
  float total = 0;
  float own = 0;  // the logit that was found in this thread's first round
  for (uint32_t round = 0; round < top; ++round) {
    uint64_t best = 0;
    for_each_rank([&](uint64_t rank) { best = larger(best, rank <= last - 1 ? rank : 0); });
    last = block.largest(best);
    if (round == 0) largest = value_in(last);
    if (round == threadIdx.x) own = value_in(last);
    total += __expf(value_in(last) - largest);
    if ((round & (blockDim.x - 1)) == threadIdx.x) {
      element<int32_t>(route.indices, round, blockIdx.x) = static_cast<int32_t>(index_in(last));
    }
  }
  if (!route.normalize) {
    total = 0;
    for_each_rank([&](uint64_t rank) { total += __expf(value_in(rank) - largest); });
    total = block.combine({0, total}).mass;
  }
#pragma unroll 1
  for (uint32_t round = threadIdx.x; round < top; round += blockDim.x) {
    if (round != threadIdx.x) own = logit_of(element<int32_t>(route.indices, round, blockIdx.x));
    tile::store_element(&element<T>(route.weights, round, blockIdx.x),
                        __expf(own - largest) / total);
  }
}

struct RouteKernels {
  template <class T>
  static void load() {
    sdk::load_kernel(route_rows<T>);
  }
  template <class T>
  static void launch(const Call& call) {
    const Route route = Route::of(call);
    const unsigned threads =
        std::bit_ceil(threads_for(sdk::ceil_div(route.logits.columns, kHeldLogits)));
    sdk::launch_kernel(
        call, route_rows<T>,
        {.grid = engine::grid_of(route.logits.rows), .block = threads, .overlap = true}, route);
  }
};

/// A block takes a row. Its last warp keeps the books, while the others copy the embedding.
template <class T>
__global__ void __launch_bounds__(kMostThreads) advance_rows(const __grid_constant__ Advance view) {
  constexpr int kWidth = 16 / sizeof(T);
  const unsigned copiers = blockDim.x - 32;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  const RowState state(view, blockIdx.x);
  __syncthreads();
  if (threadIdx.x == copiers) state.advance(view, blockIdx.x);
  if (threadIdx.x >= copiers) return;
  const auto from = span_of<const T>(view.table, state.table_row(view));
  const auto scaled = [&](float value) { return value * view.scale; };
#pragma unroll 1
  for (int64_t at = threadIdx.x * kWidth; at < view.x.columns; at += copiers * kWidth) {
    tile::store(span_of<T>(view.x, blockIdx.x), at,
                tile::map(scaled, tile::load_or_gather<kWidth>(from, at)));
  }
}

struct AdvanceKernels {
  template <class T>
  static void load() {
    sdk::load_kernel(advance_rows<T>);
  }
  template <class T>
  static void launch(const Call& call) {
    const Advance view = Advance::of(call);
    const int64_t vectors = sdk::ceil_div(std::max<int64_t>(view.x.columns, 1), 16 / sizeof(T));
    sdk::launch_kernel(
        call, advance_rows<T>,
        {.grid = engine::grid_of(view.x.rows), .block = threads_for(vectors + 32), .overlap = true},
        view);
  }
};

}  // namespace

void add_layer_kernels(sdk::Plugin& plugin) {
  plugin.add<OnGpu<NormKernels>>(gpu_info<Norm>("norm", AICF_VARIANT_IN_PLACE));
  plugin.add<OnGpu<StoreQkvKernels>>(gpu_info<StoreQkv>("store_qkv"));
  plugin.add<OnGpu<RouteKernels>>(gpu_info<Route>("route"));
  plugin.add<OnGpu<AdvanceKernels, Advance::kTable>>(gpu_info<Advance>("advance"));
}

}  // namespace aicf::decode
