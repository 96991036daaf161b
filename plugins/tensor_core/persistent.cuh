// A persistent GEMM with warp specialisation: each block stays on its SM and computes tile after
// tile. One producer thread streams the factors into a ring of stages for the consumer warpgroups,
// running ahead into the next tile while this one is stored.
//
//   global ──TMA──► stage ring ──wgmma──► accumulator ──epilogue──► shared ──TMA──► global
//
// This is what all such kernels share. They differ in the consumers' loop, which is in
// cooperative.cuh and ping_pong.cu. Stream-K (stream_k.hpp) lets idle blocks help with the last
// wave of tiles.
#pragma once

#include "epilogue.cuh"
#include "kernels.hpp"
#include "mainloop.cuh"
#include "partial_tile.cuh"
#include "work_list.cuh"

namespace aicf::tensor_core {

/// A team is the warpgroups that compute one tile together. A kernel derives from this, and adds
/// `consume`.
template <class TheConfig, int TeamSize>
struct Persistent {
  using Config = TheConfig;
  static constexpr int kTeamSize = TeamSize;
  static constexpr bool kStreamK = Config::shape().can_stream_k();

  using Accumulator = tile::Accumulator<Config::kRows / kTeamSize, Config::kColumns>;

  /// Two output buffers a warp, unless one leaves room for another stage in a short ring.
  static constexpr int depth_with(int buffers) {
    return Pipeline<Config>::depth_for(tile::kMaxSharedBytes - Config::kWarpgroups * 4 * buffers *
                                                                   sizeof(tile::StripBuffer));
  }
  static constexpr int kBuffers = depth_with(2) < 5 && depth_with(1) > depth_with(2) ? 1 : 2;
  static constexpr int kStages = depth_with(kBuffers);
  using Writer = tile::TileWriter<Accumulator, kBuffers>;

  struct Arguments {
    Factors<Config> factors;
    WorkList work_list;
    tile::TileStore out;
    Epilogue epilogue;
    PartialTileSpace partials;

    AICF_DEVICE PartialTile<Accumulator> partial(const WorkUnit& unit) const {
      const int job = unit.job - work_list.stream_k.first_split_job();
      const int tile = job * work_list.schedule.cluster_size() + tile::rank_in_cluster();
      return PartialTile<Accumulator>(partials, tile, 4 * kTeamSize);
    }
  };

  template <class A, class B>
  static AICF_DEVICE void produce(const Arguments& arguments, Pipeline<Config>& pipeline,
                                  WorkTile work) {
    tile::wait_for_earlier_kernels();
    tile::let_next_kernel_start();
    for (int index = 1;; ++index) {
      arguments.factors.template load<A, B>(pipeline, work.origin, work.unit.steps);
      const StreamK::Share share = arguments.work_list.share();
      if (index == share.size()) break;
      work = arguments.work_list.tile_for(share[index]);
    }
    pipeline.finish();
  }

  static AICF_DEVICE int team_of(int warpgroup) { return warpgroup / kTeamSize; }
  static AICF_DEVICE int first_row_of(int warpgroup) {
    return warpgroup % kTeamSize * Accumulator::kRows;
  }

  /// Before a unit's products: starts on what its epilogue will read, and takes over the sums of
  /// the steps that another block did.
  static AICF_DEVICE void begin(const Arguments& arguments, const WorkTile& work, Accumulator& c) {
    const auto& [unit, origin] = work;
    if (finishes(arguments, unit)) arguments.epilogue.prefetch(c, origin);
    if (kStreamK && unit.steps.first > 0) {
      arguments.partial(unit).load_partial(c, unit.steps.first);
    } else if (kClearsSums<Config>) {
      c.clear();
    }
  }

  /// After them: stores the tile, or passes its sums on.
  static AICF_DEVICE void end(const Arguments& arguments, const WorkTile& work, Accumulator& c,
                              float scale, Writer& writer, bool may_defer = false) {
    if (finishes(arguments, work.unit)) {
      arguments.epilogue.template store<Config::kInputs == Inputs::kFp8>(c, work.origin, scale,
                                                                         writer, may_defer);
    } else {
      arguments.partial(work.unit).store_partial(c, work.unit.steps.last);
    }
  }

 private:
  static AICF_DEVICE bool finishes(const Arguments& arguments, const WorkUnit& unit) {
    return !kStreamK || unit.steps.last == arguments.factors.steps;
  }
};

template <class Gemm>
__global__ void __launch_bounds__(kThreads<typename Gemm::Config>,
                                  Gemm::Config::kWarpgroups == 1 ? 2 : 1)
    persistent_gemm(const __grid_constant__ typename Gemm::Arguments arguments) {
  using Config = typename Gemm::Config;
  const int warpgroup = tile::warpgroup_index();
  if (threadIdx.x == kThreads<Config> - 1) {
    arguments.factors.prefetch_maps();
    if (arguments.out.by_tma) arguments.out.map.prefetch();
  }
  tile::SharedMemory shared;
  auto* staging = shared.take<typename Gemm::Writer::Staging>(Config::kWarpgroups);
  WorkAhead ahead;
  Pipeline<Config> pipeline(shared, Gemm::kTeamSize, arguments.work_list.schedule.cluster_size(),
                            [&] { ahead.look_from(arguments.work_list, 0); });
  const WorkTile first = ahead[0];

  if (warpgroup == Config::kWarpgroups) {
    if (Config::kWarpgroups > 1) tile::give_up_registers();
    if (tile::elect_one_thread()) {
      with_tile_layouts<Config>(arguments.factors.form, [&]<class A, class B>(A*, B*) {
        Gemm::template produce<A, B>(arguments, pipeline, first);
      });
    }
  } else {
    arguments.factors.warm_up(first.origin, first.unit.steps.first);
    if constexpr (Config::kWarpgroups > 1) tile::take_more_registers<Config::kWarpgroups>();
    Gemm::consume(arguments, pipeline, ahead, {arguments.out, staging[warpgroup]}, warpgroup);
  }
}

template <class Gemm>
Kernel persistent_kernel() {
  using Config = typename Gemm::Config;
  const auto load = [](const Tactic& tactic) {
    sdk::load_kernel(persistent_gemm<Gemm>, tile::kMaxSharedBytes);
    return sdk::resident_clusters(persistent_gemm<Gemm>, launch_shape<Config>(tactic, 1));
  };
  const auto launch = [](const sdk::Call& call, const GemmArguments& problem,
                         const Tactic& tactic) {
    const StreamK stream_k = problem.stream_k(tactic);
    const typename Gemm::Arguments arguments{
        Factors<Config>::of(problem, tactic),
        {problem.schedule(tactic), stream_k},
        tile::any_store<typename Gemm::Accumulator>(problem.gemm.out),
        Epilogue::of(problem.gemm, problem.has_short_epilogue()),
        problem.partials(tactic)};
    sdk::launch_kernel(call, persistent_gemm<Gemm>,
                       launch_shape<Config>(tactic, stream_k.clusters()), arguments);
  };
  return {Config::shape(), load, launch};
}

}  // namespace aicf::tensor_core
