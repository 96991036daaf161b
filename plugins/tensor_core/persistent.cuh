// A persistent GEMM with warp specialisation: each block stays on its SM and computes tile after
// tile. One producer thread streams the factors into a ring of stages for the consumer warpgroups,
// running ahead into the next tile while this one is stored.
//
//   global ──TMA──► stage ring ──wgmma──► accumulator ──epilogue──► shared ──TMA──► global
//
// Cooperative: the warpgroups each take 64 of a tile's rows. It has the largest tiles, which load
//              the least for each product. A plain store hides behind the next tile's products.
// Ping-pong:   two warpgroups take whole tiles in turn, so any epilogue hides behind the other's
//              products. That pays when K is short or the epilogue is long.
//
// With either, stream-K (stream_k.hpp) lets idle blocks help with the last wave of tiles.
#pragma once

#include "epilogue.cuh"
#include "kernels.hpp"
#include "mainloop.cuh"
#include "partial_tile.cuh"
#include "work_list.cuh"

namespace aicf::tensor_core {

template <class Config>
struct Persistent {
  static constexpr bool kTakesTurns = Config::kStrategy == Strategy::kPingPong;
  static constexpr int kTeams = kTakesTurns ? 2 : 1;
  static constexpr int kTeamSize = Config::kWarpgroups / kTeams;

  /// In a team, the first warpgroup finishes kLead stages before the second, so that each one's
  /// epilogue overlaps with the other's products. With fp8 they already alternate within a stage.
  static constexpr bool kStaggers = kTeamSize == 2 && Config::kInputs != Inputs::kFp8;
  static constexpr int kLead = 2;
  static constexpr int kLastLead = 3;  // it need not leave stages free for a next tile
  /// More than the ring holds, so that the first cannot pass twice before the second has waited.
  static constexpr int kStepsToStagger = Pipeline<Config>::depth_for(tile::kMaxSharedBytes) + 1;

  using Accumulator = tile::Accumulator<Config::kRows / kTeamSize, Config::kColumns>;

  /// Two output buffers a warp, unless one leaves room for another stage in a short ring.
  static constexpr int depth_with(int buffers) {
    return Pipeline<Config>::depth_for(tile::kMaxSharedBytes - Config::kWarpgroups * 4 * buffers *
                                                                   sizeof(tile::StripBuffer));
  }
  static constexpr int kBuffers = depth_with(2) < 5 && depth_with(1) > depth_with(2) ? 1 : 2;
  static_assert(!kStaggers || depth_with(kBuffers) > kLastLead);
  using Writer = tile::TileWriter<Accumulator, kBuffers>;

  /// These take spare registers, and shorten the gap between two tiles. Ping-pong has no such gap.
  static constexpr bool kLooksAhead = !kTakesTurns && Config::kInputs != Inputs::kFp8;
  static constexpr bool kStoresLate = kLooksAhead && kTeamSize > 1;

  static constexpr bool kStreamK = Config::shape().can_stream_k();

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

  static AICF_DEVICE void consume(const Arguments& arguments, Pipeline<Config>& pipeline,
                                  WorkAhead ahead, Writer writer, int warpgroup) {
    const WorkList& work_list = arguments.work_list;
    const int units = work_list.share().size();
    const tile::Turns turns(warpgroup);
    tile::wait_for_earlier_kernels();
    const float scale = arguments.epilogue.scale_at({});

    for (int index = warpgroup / kTeamSize; index < units; index += kTeams) {
      const auto [unit, origin] =
          kLooksAhead ? ahead.next(work_list, index) : work_list.tile_for(work_list.share()[index]);
      const int steps = unit.steps.count();
      const bool is_last = index == units - 1;
      const bool finishes = !kStreamK || unit.steps.last == arguments.factors.steps;
      Accumulator c(warpgroup % kTeamSize * Accumulator::kRows);
      if (finishes && !arguments.epilogue.is_empty) {
        arguments.epilogue.template prefetch<Accumulator>(
            {origin.row + c.first_row(), origin.column, origin.batch});
      }
      if (kStreamK && unit.steps.first > 0) {
        arguments.partial(unit).load_partial(c, unit.steps.first);
      } else if (Config::kInputs == Inputs::kFp8) {
        c.clear();
      }
      if (kTakesTurns && index > 0) {
        pipeline.skip(work_list.share()[index - 1].steps.count());
        turns.wait();
      }
      const int lead = is_last ? kLastLead : kLead;
      const int meets_at = steps < kStepsToStagger + 2 * lead ? -1 : steps - 1 - warpgroup * lead;
      multiply<Config>(pipeline, c, arguments.factors.form, steps, [&](int step) {
        if (kTakesTurns && step == steps - 1 && !is_last) turns.pass();
        if (kStaggers && step == meets_at) warpgroup == 0 ? turns.pass() : turns.wait();
        if (kStoresLate && step % 2 == 1) writer.continue_store();
      });
      if (kStoresLate) writer.complete_store();
      if (finishes) {
        store(arguments.epilogue, scale, c, origin, writer, is_last);
      } else {
        arguments.partial(unit).store_partial(c, unit.steps.last);
      }
    }
    writer.finish();
  }

  static AICF_DEVICE void store(const Epilogue& epilogue, float scale, Accumulator& c,
                                tile::Coordinate origin, Writer& writer, bool is_last) {
    if (epilogue.is_short && !epilogue.is_empty) {
      const tile::Coordinate corner{origin.row + c.first_row(), origin.column, origin.batch};
      epilogue.apply_short<Config::kInputs == Inputs::kFp8>(c, corner, scale);
    }
    if (!epilogue.is_short || !writer.can_start_store()) {
      writer.store_by_patches(c, origin, [&](tile::Patch& patch) {
        if (!epilogue.is_short) epilogue(patch);
      });
    } else if (kStoresLate && !is_last) {
      writer.start_store(c, origin);
    } else {
      writer.store_by_tma(c, origin);
    }
  }
};

template <class Config>
__global__ void __launch_bounds__(kThreads<Config>, Config::kWarpgroups == 1 ? 2 : 1)
    persistent_gemm(const __grid_constant__ typename Persistent<Config>::Arguments arguments) {
  using Gemm = Persistent<Config>;
  const int warpgroup = tile::warpgroup_index();
  if (threadIdx.x == kThreads<Config> - 1) {
    arguments.factors.a.map.prefetch();
    arguments.factors.b.map.prefetch();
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

template <class Config>
sdk::LaunchShape persistent_launch(const Tactic& tactic, int clusters) {
  const unsigned cluster_size = tactic.cluster_size();
  return {clusters * cluster_size, kThreads<Config>, size_t(shared_bytes(tactic)), cluster_size,
          true};
}

template <class Config>
Kernel persistent_kernel() {
  const auto load = [](const Tactic& tactic) {
    sdk::load_kernel(persistent_gemm<Config>, tile::kMaxSharedBytes);
    return sdk::resident_clusters(persistent_gemm<Config>, persistent_launch<Config>(tactic, 1));
  };
  const auto launch = [](const sdk::Call& call, const GemmArguments& problem,
                         const Tactic& tactic) {
    using Gemm = Persistent<Config>;
    const StreamK stream_k = problem.stream_k(tactic);
    const typename Gemm::Arguments arguments{
        Factors<Config>::of(problem, tactic),
        {problem.schedule(tactic), stream_k},
        tile::any_store<typename Gemm::Accumulator>(problem.gemm.out),
        Epilogue::of(problem.gemm),
        problem.partials(stream_k.split_jobs() * tactic.cluster_size())};
    sdk::launch_kernel(call, persistent_gemm<Config>,
                       persistent_launch<Config>(tactic, stream_k.clusters()), arguments);
  };
  return {Config::shape(), load, launch};
}

}  // namespace aicf::tensor_core
