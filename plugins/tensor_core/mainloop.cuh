// Both ends of the pipeline in every wgmma kernel: the producer's loads and the consumers'
// products.
#pragma once

#include <aicf/tile.cuh>

#include "form.cuh"
#include "warm_up.cuh"

namespace aicf::tensor_core {

template <class Config>
using Pipeline = tile::Pipeline<Stage<Config>>;

template <class Config>
struct Factors {
  tile::TmaLoad a;
  tile::TmaLoad b;
  Form form;
  int steps;
  WarmUp a_warm_up;
  WarmUp b_warm_up;

  static Factors of(const GemmArguments& problem, const Tactic& tactic) {
    constexpr int kSize = element_bytes(Config::kInputs);
    constexpr int kWarmDepth =
        std::clamp(384 / (Config::kRows + Config::kColumns), 1, 4) * WarmUp::kCacheLine / kSize;
    const Factor& a = problem.a;
    const Factor& b = problem.b;
    const bool a_along_k = a.order == tile::Order::kRowMajor;
    const bool b_along_k = b.order == tile::Order::kColumnMajor;
    // Blocks side by side need the same rows of a, and blocks under one another the same columns of
    // b.
    const tile::Sharers of_b{static_cast<uint32_t>(tactic.sharers.rows)};
    const tile::Sharers of_a{static_cast<uint32_t>(tactic.sharers.columns), of_b.count};
    const int64_t down = sdk::ceil_div(problem.gemm.m, Config::kRows);
    const int64_t across = sdk::ceil_div(problem.gemm.n, Config::kColumns - tactic.narrowing);
    // Across K, the tile's layout rounds the width up to whole panels by itself.
    const int columns =
        b_along_k ? Config::shape().loaded_columns(tactic, b.order) : Config::kColumns;
    const auto options = [&](tile::Sharers sharers, int64_t users, int64_t tiles, bool along_k) {
      const bool streams = users <= sharers.count && tiles > users;
      return tile::LoadOptions{sharers, streams ? tile::Reuse::kOnce : tile::Reuse::kNormal,
                               along_k, streams && problem.fetches_ahead};
    };
    return {tile::tma_load(a.matrix, {Config::kRows, Config::kDepth, kSize, a.order},
                           options(of_a, across, down, a_along_k)),
            tile::tma_load(b.matrix, {Config::kDepth, columns, kSize, b.order},
                           options(of_b, down, across, b_along_k)),
            Form::of(problem),
            static_cast<int>(sdk::ceil_div(problem.gemm.k, Config::kDepth)),
            {a.matrix, a_along_k, Config::kRows, kWarmDepth},
            {b.matrix.transposed(), b_along_k, columns, kWarmDepth}};
  }

  /// One thread calls it first.
  AICF_DEVICE void prefetch_maps() const {
    a.map.prefetch();
    b.map.prefetch();
  }

  /// The consumer threads call it first, for the tile that they will start with.
  AICF_DEVICE void warm_up(tile::Coordinate origin, int first_step) const {
    constexpr int kConsumers = Config::kWarpgroups * tile::kWarpgroupSize;
    a_warm_up.run(origin.row, first_step * Config::kDepth, origin.batch, threadIdx.x, kConsumers);
    b_warm_up.run(origin.column, first_step * Config::kDepth, origin.batch, threadIdx.x,
                  kConsumers);
  }

  /// Producer: loads what the tile of the product at `origin` needs.
  template <class A, class B>
  AICF_DEVICE void load(Pipeline<Config>& pipeline, tile::Coordinate origin, Steps range) const {
#pragma unroll 1
    for (int step = range.first; step < range.last; ++step) {
      const auto [stage, barrier] = pipeline.wait_until_empty(a.bytes + b.bytes);
      a.load(stage.a.template as<A>(), {origin.row, step * Config::kDepth, origin.batch}, barrier);
      b.load(stage.b.template as<B>(), {step * Config::kDepth, origin.column, origin.batch},
             barrier);
    }
  }
};

/// Keeps one product running while it waits for the next stage, so the tensor cores never idle.
template <class A, class B, class Pipeline, class Accumulator, class Meanwhile>
AICF_DEVICE void multiply_in_place(Pipeline& pipeline, Accumulator& c, int steps,
                                   Meanwhile&& meanwhile) {
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    auto& stage = pipeline.wait_until_full();
    const auto release_previous = [&] {
      if (step > 0) pipeline.release();
    };
    // Large tiles have short rings, so they give a stage back half a step sooner. With small ones,
    // half a step is too short to hide the wait.
    if constexpr (Accumulator::kValues > 64) {
      c.add_product(stage.a.template as<A>(), stage.b.template as<B>(), release_previous);
    } else {
      c.add_product(stage.a.template as<A>(), stage.b.template as<B>());
      c.wait_for_all_but_newest();
      release_previous();
    }
    meanwhile(step);
  }
  c.wait();
  pipeline.release();
}

/// With fp8 the tensor cores keep only about 14 bits of a sum, so each stage's product is added to
/// the total in f32. While one warpgroup adds, the other has the tensor cores.
template <class A, class B, class Pipeline, class Accumulator, class Meanwhile>
AICF_DEVICE void multiply_and_promote(Pipeline& pipeline, Accumulator& c, int steps,
                                      Meanwhile&& meanwhile) {
  constexpr int kColumns = Accumulator::kColumns;
  constexpr int kWidth =
      kColumns > 192 ? kColumns / 2 : kColumns;  // what the registers have room for
  static_assert(A::kColumns <= 128, "the op allows 128 products at most between promotions");
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    auto& stage = pipeline.wait_until_full();
#pragma unroll
    for (int column = 0; column < kColumns; column += kWidth) {
      tile::Accumulator<Accumulator::kRows, kWidth> part(c.first_row(), column);
      part.add_product(stage.a.template as<A>(), stage.b.template as<B>());
      part.wait();
      if (column + kWidth == kColumns) pipeline.release();
      c.add(part, column);
    }
    meanwhile(step);
  }
}

/// Whether sums start as zeros, where the first product would else overwrite them. fp8 adds to them
/// outside the tensor cores, and CUDA 12's ptxas serialises a loop that starts on undefined sums.
template <class Config>
constexpr bool kClearsSums = Config::kInputs == Inputs::kFp8 || CUDART_VERSION < 13000;

/// Consumer: adds the product of the next `steps` stages to c, which must have values if
/// kClearsSums. `meanwhile(step)` runs after each has begun.
template <class Config, class Accumulator, class Meanwhile>
AICF_DEVICE void multiply(Pipeline<Config>& pipeline, Accumulator& c, const Form& form, int steps,
                          Meanwhile&& meanwhile) {
  __builtin_assume(steps > 0);
  with_tile_types<Config>(form, [&]<class A, class B>(A*, B*) {
    if constexpr (Config::kInputs == Inputs::kFp8) {
      multiply_and_promote<A, B>(pipeline, c, steps, meanwhile);
    } else {
      multiply_in_place<A, B>(pipeline, c, steps, meanwhile);
    }
  });
}

/// One producer warp follows the consumers. Several consumers need more registers than an even
/// share, and registers change hands by whole warpgroups.
template <class Config>
constexpr int kThreads = Config::kWarpgroups * tile::kWarpgroupSize +
                         (Config::kWarpgroups > 1 ? tile::kWarpgroupSize : tile::kWarpSize);

/// A block's share of an SM's shared memory, of which each block also costs 1 KiB.
constexpr int shared_bytes(const Tactic& tactic) {
  return (tile::kMaxSharedBytes + 1024) / tactic.blocks_per_sm - 1024;
}

template <class Config>
sdk::LaunchShape launch_shape(const Tactic& tactic, int clusters) {
  const unsigned cluster_size = tactic.cluster_size();
  return {clusters * cluster_size, kThreads<Config>, size_t(shared_bytes(tactic)), cluster_size,
          true};
}

}  // namespace aicf::tensor_core
