// GEMM on the f32 pipes. Each thread keeps a patch of the output in registers and adds one outer
// product to it for each k. Two buffers at each level hide the level above: the next panels travel
// to shared memory while these are multiplied, and the next fragments to registers likewise.
//
//   global ──► registers ──► shared panels ×2 ──► fragments ×2 ──fma──► accumulator ──► epilogue
#pragma once

#include <aicf/tile/overlap.cuh>

#include "epilogue.cuh"
#include "loaders.cuh"
#include "tiling.hpp"

namespace aicf::smem_tiled {

struct KernelArguments {
  Factor a, b;
  int64_t k;
  uint32_t tiles_down, tiles_across;
  Epilogue epilogue;
};

template <class Tiling>
struct Stage {
  Panel<Tiling::kRows, Tiling::kDepth> a;
  Panel<Tiling::kColumns, Tiling::kDepth> b;
};

template <class Tiling>
union SharedStorage {
  Stage<Tiling> stages[2];
  float results[Tiling::kThreadColumns][Tiling::kThreads];  // one row from each thread
};

/// A thread's part of one column of `a` and one row of `b`.
template <class Tiling>
struct Fragments {
  Four a[Tiling::kThreadRows / 4];
  Four b[Tiling::kThreadColumns / 4];

  AICF_DEVICE void load(const Stage<Tiling>& stage, int k) {
    const float* a_shared = &stage.a.at[k][Tiling::row_of(threadIdx.x, 0)];
    const float* b_shared = &stage.b.at[k][Tiling::column_of(threadIdx.x, 0)];
#pragma unroll
    for (int i = 0; i < Tiling::kThreadRows; i += 4) {
      a[i / 4] = tile::load_aligned<4>(a_shared + Tiling::row_of(0, i));
    }
#pragma unroll
    for (int j = 0; j < Tiling::kThreadColumns; j += 4) {
      b[j / 4] = tile::load_aligned<4>(b_shared + Tiling::column_of(0, j));
    }
  }
};

template <class Tiling>
struct Accumulator {
  float at[Tiling::kThreadRows][Tiling::kThreadColumns] = {};

  /// Goes back and forth, so that each fma finds one factor still in the operand cache.
  AICF_DEVICE void add_outer_product(const Fragments<Tiling>& fragments) {
#pragma unroll
    for (int j = 0; j < Tiling::kThreadColumns; ++j) {
#pragma unroll
      for (int step = 0; step < Tiling::kThreadRows; ++step) {
        const int i = j % 2 == 0 ? step : Tiling::kThreadRows - 1 - step;
        at[i][j] = fmaf(fragments.a[i / 4][i % 4], fragments.b[j / 4][j % 4], at[i][j]);
      }
    }
  }
};

template <class Tiling, class LoaderA, class LoaderB>
AICF_DEVICE void multiply(LoaderA a, LoaderB b, int64_t k, Stage<Tiling> (&stages)[2],
                          Accumulator<Tiling>& accumulator) {
  constexpr int kDepth = Tiling::kDepth;
  int loads_left = static_cast<int>(sdk::ceil_div(k, kDepth));
  const int first_depth = static_cast<int>(k - int64_t{loads_left - 1} * kDepth);
  int current = 0;

  // The barrier keeps the compiler from moving the loads down to their stores, a whole step later.
  const auto pass_panels_on = [&](bool more_follow) {
    a.store(stages[current].a);
    b.store(stages[current].b);
    if (more_follow) {
      a.load(kDepth);
      b.load(kDepth);
    }
    __syncthreads();
  };
  a.load(first_depth);
  b.load(first_depth);
  pass_panels_on(--loads_left > 0);
  Fragments<Tiling> fragments[2];
  fragments[0].load(stages[current], 0);

#pragma unroll 1
  do {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      if (i == kDepth - 1) {
        current ^= 1;
        pass_panels_on(--loads_left > 0);
      }
      fragments[(i + 1) % 2].load(stages[current], (i + 1) % kDepth);
      accumulator.add_outer_product(fragments[i % 2]);
    }
  } while (loads_left >= 0);
}

/// Registers cannot be indexed at run time, so a row passes through shared memory. Then the
/// epilogue can be a loop, and is compiled once instead of for every register.
template <class Tiling>
AICF_DEVICE void finish(const Accumulator<Tiling>& accumulator, const KernelArguments& problem,
                        const TilePlace& place, SharedStorage<Tiling>& shared) {
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < Tiling::kThreadRows; ++i) {
    const int64_t row = place.down * Tiling::kRows + Tiling::row_of(threadIdx.x, i);
    if (row >= problem.a.side) return;
#pragma unroll
    for (int candidate = 0; candidate < Tiling::kThreadRows; ++candidate) {
      if (candidate != i) continue;
#pragma unroll
      for (int j = 0; j < Tiling::kThreadColumns; ++j) {
        shared.results[j][threadIdx.x] = accumulator.at[candidate][j];
      }
    }
#pragma unroll 1
    for (int j = 0; j < Tiling::kThreadColumns; j += 4) {
      const int64_t column = place.across * Tiling::kColumns + Tiling::column_of(threadIdx.x, j);
      const auto product = Four::of([&](int e) { return shared.results[j + e][threadIdx.x]; });
      problem.epilogue.finish(place.batch, row, column, product);
    }
  }
}

template <class Tiling, class LoaderA, class LoaderB>
__global__ void __launch_bounds__(Tiling::kThreads, Tiling::kBlocksPerSm)
    gemm_kernel(const __grid_constant__ KernelArguments problem) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<SharedStorage<Tiling>*>(shared_memory);
  const TilePlace place = place_of(blockIdx.x, problem.tiles_down, problem.tiles_across);
  const LoaderA a(problem.a, place.batch, place.down * Tiling::kRows);
  const LoaderB b(problem.b, place.batch, place.across * Tiling::kColumns);
  tile::wait_for_earlier_kernels();

  Accumulator<Tiling> accumulator;
  if (problem.k > 0) multiply(a, b, problem.k, shared.stages, accumulator);
  tile::let_next_kernel_start();
  finish(accumulator, problem, place, shared);
}

}  // namespace aicf::smem_tiled
