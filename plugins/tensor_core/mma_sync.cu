// A GEMM for GPUs without wgmma, from sm_80 on. A block of four warps computes one tile, a quarter
// each. All of them copy the stage after next while they multiply this one.
//
//   global ──cp.async──► stage ring ──ldmatrix, mma.sync──► accumulator ──epilogue──► global
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/async_copy.cuh>
#include <aicf/tile/warp_accumulator.cuh>

#include "epilogue.cuh"
#include "form.cuh"
#include "kernels.hpp"

namespace aicf::tensor_core {
namespace {

constexpr int kThreads = 4 * tile::kWarpSize;
constexpr int kStages = 3;  // the most of a 128 × 128 tile that fit in the 99 KiB of a GeForce

struct Arguments {
  tile::GlobalMatrix a, b, out;
  Form form;
  Epilogue epilogue;
  tile::Schedule<> schedule;
};

template <class A, class B, class Stage, class Accumulator>
AICF_DEVICE void multiply(const Arguments& arguments, tile::Coordinate origin, Stage* stages,
                          Accumulator& c) {
  const int steps = sdk::ceil_div(arguments.a.columns, A::kColumns);
  // Past the end of K these read nothing.
  const auto load_a = [&](uint32_t step) {
    tile::copy_async<kThreads>(stages[step % kStages].a.template as<A>(), arguments.a,
                               {origin.row, int(step) * A::kColumns, origin.batch});
  };
  const auto load_b = [&](uint32_t step) {
    tile::copy_async<kThreads>(stages[step % kStages].b.template as<B>(), arguments.b,
                               {int(step) * B::kRows, origin.column, origin.batch});
    tile::commit_copies();
  };
#pragma unroll 1
  for (uint32_t step = 0; step < kStages - 1; ++step) {
    load_a(step);
    load_b(step);
  }
#pragma unroll 1
  for (uint32_t step = 0; step < steps; ++step) {
    tile::wait_for_copies<kStages - 2>();
    Stage& stage = stages[step % kStages];
    c.add_product(stage.a.template as<A>(), stage.b.template as<B>(), [&](int slice) {
      if (slice == 1) load_a(step + kStages - 1);  // into the stage that every warp has just left
      if (slice == 2) load_b(step + kStages - 1);
    });
  }
  tile::wait_for_copies<0>();
}

template <class Config>
__global__ void __launch_bounds__(kThreads, 2)
    mma_sync_gemm(const __grid_constant__ Arguments arguments) {
  constexpr int kRows = Config::kRows / 2;
  constexpr int kColumns = Config::kColumns / 2;
  auto* stages = tile::SharedMemory().take<Stage<Config>>(kStages);
  const tile::Coordinate origin = arguments.schedule.origin(blockIdx.x);
  const uint32_t warp = threadIdx.x / tile::kWarpSize;
  tile::WarpAccumulator<kRows, kColumns> c(warp % 2 * kRows, warp / 2 * kColumns);
  with_tile_types<Config>(arguments.form, [&]<class A, class B>(A*, B*) {
    multiply<A, B>(arguments, origin, stages, c);
  });
  c.store_by_patches(arguments.out, origin, arguments.epilogue);
}

template <class Config>
Kernel mma_sync_kernel() {
  static constexpr size_t kSharedBytes = kStages * sizeof(Stage<Config>);
  const auto load = [](const Tactic&) {
    sdk::load_kernel(mma_sync_gemm<Config>, kSharedBytes);
    return 0;
  };
  const auto launch = [](const sdk::Call& call, const GemmArguments& problem,
                         const Tactic& tactic) {
    const sdk::Gemm& gemm = problem.gemm;
    const auto schedule = problem.schedule(tactic);
    const Arguments arguments{tile::global_matrix(problem.a.matrix),
                              tile::global_matrix(problem.b.matrix),
                              tile::global_matrix(gemm.out),
                              Form::of(problem),
                              Epilogue::of(gemm),
                              schedule};
    sdk::launch_kernel(call, mma_sync_gemm<Config>,
                       {unsigned(schedule.jobs()), kThreads, kSharedBytes}, arguments);
  };
  return {Config::shape(), load, launch};
}

}  // namespace

std::vector<Kernel> mma_sync_kernels() {
  return {mma_sync_kernel<Config<Strategy::kMmaSync, 128, 128, 1>>(),
          mma_sync_kernel<Config<Strategy::kMmaSync, 64, 64, 1>>()};
}

}  // namespace aicf::tensor_core
