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
  const auto rank_of = [&](uint32_t expert) {
    return ranked(tile::load_element(&element<const T>(route.logits, expert, blockIdx.x)), expert);
  };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  uint64_t held[kHeldLogits];
#pragma unroll
  for (int i = 0; i < kHeldLogits; ++i) {
    const uint32_t expert = threadIdx.x + i * blockDim.x;
    const uint64_t rank = rank_of(min(expert, experts - 1));
    held[i] = expert < experts ? rank : 0;
  }
  const auto for_each_rank = [&](const auto& visit) {
#pragma unroll
    for (const uint64_t rank : held) visit(rank);
    if (experts <= kHeldLogits * blockDim.x) return;
#pragma unroll 1
    for (uint32_t i = threadIdx.x + kHeldLogits * blockDim.x; i < experts; i += blockDim.x)
      visit(rank_of(i));
  };

  // Thread i keeps what round i finds, and so on in batches, so that the rounds do nothing else.
  BlockTally block;
  uint64_t ceiling = ~uint64_t{0};
  uint64_t first_found = 0;
  float largest = 0;
  float total = 0;
  const auto mass_of = [&](uint64_t rank) {
    return rank != 0 ? __expf(value_in(rank) - largest) : 0;
  };
  for (uint32_t first = 0; first < top; first += blockDim.x) {
    uint64_t found = 0;
#pragma unroll 1
    for (uint32_t round = 0; round < min(top - first, blockDim.x); ++round) {
      uint64_t best = 0;
      for_each_rank([&](uint64_t rank) { best = rank <= ceiling && rank > best ? rank : best; });
      best = block.largest(best);
      if (round == threadIdx.x) found = best;
      ceiling = best - 1;
    }
    if (first == 0) {
      first_found = found;
      largest = value_in(block.largest(found));
    }
    if (found == 0) continue;
    element<uint32_t>(route.indices, first + threadIdx.x, blockIdx.x) = index_in(found);
    total += mass_of(found);
  }
  if (!route.normalize) {
    total = 0;
    for_each_rank([&](uint64_t rank) { total += mass_of(rank); });
  }
  total = block.sum(total);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < top; i += blockDim.x) {
    const uint64_t rank =
        i == threadIdx.x ? first_found : rank_of(element<uint32_t>(route.indices, i, blockIdx.x));
    tile::store_element(&element<T>(route.weights, i, blockIdx.x),
                        __fdividef(mass_of(rank), total));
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
    const unsigned threads = threads_for(sdk::ceil_div(route.logits.columns, kHeldLogits));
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
