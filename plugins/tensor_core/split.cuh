// Split-K, for outputs with too few tiles to fill the GPU, such as a linear layer on a few tokens.
// The blocks of a cluster each multiply a part of K for the same tile, and then add up their sums
// through one another's shared memory, always in the same order.
//
//   global ──TMA──► stage ring ──wgmma──► accumulator ──► shared ──cluster──► epilogue ──► global
//
// When even that leaves SMs idle, several groups of clusters write f32 sums for `add_groups`.
#pragma once

#include "division.cuh"
#include "quad.cuh"

namespace aicf::tensor_core {

template <class TheConfig>
struct Split {
  using Config = TheConfig;
  static_assert(Config::kWarpgroups == 1, "larger tiles are for the wave kernels");
  using Accumulator = tile::Accumulator<Config::kRows / Config::kWarpgroups, Config::kColumns>;
  static constexpr int kConsumers = Config::kWarpgroups * tile::kWarpgroupSize;

  /// A block's sums, column by column. The padding spreads a warp's writes over all banks.
  struct Sums {
    float columns[Config::kColumns][Config::kRows + 4];
  };

  struct Arguments {
    Factors<Config> factors;
    tile::GlobalMatrix out;
    Epilogue epilogue;
    Division division;
  };

  static Arguments arguments_for(const GemmArguments& problem, const Tactic& tactic) {
    const bool grouped = tactic.needs_add_groups();
    const auto factors = Factors<Config>::of(problem, tactic);
    return {factors,
            tile::global_matrix(grouped ? problem.partial_sums(tactic.groups) : problem.gemm.out),
            grouped ? Epilogue{} : Epilogue::of(problem.gemm),
            {problem, tactic, factors.steps}};
  }

  template <class A, class B>
  static AICF_DEVICE void produce(const Arguments& arguments, const Part& part,
                                  Pipeline<Config>& pipeline) {
    tile::wait_for_earlier_kernels();
    tile::let_next_kernel_start();
    arguments.factors.template load<A, B>(pipeline, part.origin, part.steps);
  }

  static AICF_DEVICE void consume(const Arguments& arguments, const Part& part,
                                  Pipeline<Config>& pipeline, Sums& sums) {
    Accumulator c(tile::warpgroup_index() * Accumulator::kRows);
    if (kClearsSums<Config>) c.clear();
    multiply<Config>(pipeline, c, arguments.factors.form, part.steps.count(), [](int) {});
    tile::sync_threads(1, kConsumers);  // the sums overwrite the stages
    c.for_each([&](float& value, int row, int column) { sums.columns[column][row] = value; });
  }

  /// The blocks that split K take the tile's columns in turn. Each thread keeps to four rows, and
  /// has several columns in flight, since a read from another block takes long.
  static AICF_DEVICE void add_and_store(const Arguments& arguments, const Part& part,
                                        const Sums& sums) {
    constexpr int kQuadsPerColumn = Config::kRows / 4;
    constexpr int kColumnsAtOnce = (kConsumers + tile::kWarpSize) / kQuadsPerColumn;
    constexpr int kInFlight = Config::kColumns > 32 ? 4 : 1;
    const tile::GlobalMatrix& out = arguments.out;
    const int row = threadIdx.x % kQuadsPerColumn * 4;
    const int columns = min(Config::kColumns, out.columns - part.origin.column);
    const int stride = arguments.division.splits * kColumnsAtOnce;
    const int batch = arguments.division.batch_of(part);
#pragma unroll 1
    for (int column = part.split * kColumnsAtOnce + threadIdx.x / kQuadsPerColumn; column < columns;
         column += kInFlight * stride) {
      Quads<kInFlight> quads{{},
                             {part.origin.row + row, part.origin.column + column, batch},
                             stride,
                             part.origin.column + columns,
                             out};
#pragma unroll 2
      for (int split = 0; split < arguments.division.splits; ++split) {
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          quads.add(i,
                    tile::load_from_block(&sums.columns[min(column + i * stride, columns - 1)][row],
                                          part.rank_of(split)));
        }
      }
      if (!arguments.epilogue.is_empty) arguments.epilogue(quads);
      quads.store();
    }
  }
};

template <class Config>
__global__ void __launch_bounds__(kThreads<Config>, 2)
    split_gemm(const __grid_constant__ typename Split<Config>::Arguments arguments) {
  using Gemm = Split<Config>;
  if (threadIdx.x == kThreads<Config> - 1) arguments.factors.prefetch_maps();
  auto& sums = *tile::SharedMemory().take<typename Gemm::Sums>();
  tile::SharedMemory shared;
  Part part;
  Pipeline<Config> pipeline(shared, Config::kWarpgroups, arguments.division.schedule.cluster_size(),
                            [&] { part = arguments.division.of_this_block(); });

  if (tile::warpgroup_index() < Config::kWarpgroups) {
    arguments.factors.warm_up(part.origin, part.steps.first);
    Gemm::consume(arguments, part, pipeline, sums);
  } else if (tile::elect_one_lane()) {
    with_tile_layouts<Config>(arguments.factors.form, [&]<class A, class B>(A*, B*) {
      Gemm::template produce<A, B>(arguments, part, pipeline);
    });
  }
  __syncwarp();
  tile::wait_for_earlier_kernels();
  tile::sync_cluster();
  Gemm::add_and_store(arguments, part, sums);
  tile::meet_cluster();  // a block's sums must outlive the others' reads
}

template <class Config>
Kernel split_kernel() {
  return divided_kernel<Split<Config>, split_gemm<Config>>();
}

}  // namespace aicf::tensor_core
