// A persistent GEMM: each block stays on its SM and computes tile after tile. One thread streams
// the factors into a ring of stages, running ahead into the next tile while this one is stored.
//
//   global ──TMA──► stage ring ──wgmma──► accumulator ──epilogue──► shared ──TMA──► global
//
// Cooperative: the warpgroups each take half of a tile's rows. It has the largest tiles, which load
//              the least for each product. A plain store hides behind the next tile's products.
// Ping-pong:   the warpgroups take whole tiles in turn, so any epilogue hides behind the other's
//              products. That pays when K is short or the epilogue is long.
#pragma once

#include "epilogue.cuh"
#include "kernels.hpp"
#include "mainloop.cuh"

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
  /// More than the ring holds, so that the first cannot pass twice before the second has waited.
  static constexpr int kStepsToStagger =
      Pipeline<Config>::depth_for(tile::kMaxSharedBytes) + 2 * kLead + 1;

  using Accumulator = tile::Accumulator<Config::kRows / kTeamSize, Config::kColumns>;

  /// Two output buffers a warp, unless one leaves room for another stage in a short ring.
  static constexpr int depth_with(int buffers) {
    return Pipeline<Config>::depth_for(tile::kMaxSharedBytes - Config::kWarpgroups * 4 * buffers *
                                                                   sizeof(tile::StripBuffer));
  }
  static constexpr int kBuffers = depth_with(2) < 5 && depth_with(1) > depth_with(2) ? 1 : 2;
  using Writer = tile::TileWriter<Accumulator, kBuffers>;

  /// Whether registers are left to hold a finished tile during the next one's products.
  static constexpr bool kStoresLate =
      !kTakesTurns && Accumulator::kValues <= 128 && Config::kInputs != Inputs::kFp8;

  struct Arguments {
    Factors<Config> factors;
    tile::TileStore out;
    Epilogue epilogue;
    tile::Schedule<> schedule;
  };

  template <class A, class B>
  static AICF_DEVICE void produce(const Arguments& arguments, Pipeline<Config>& pipeline) {
    const auto& [factors, out, epilogue, schedule] = arguments;
    tile::Coordinate origin = schedule.origin(tile::cluster_index(), tile::rank_in_cluster());
    tile::wait_for_earlier_kernels();
    tile::let_next_kernel_start();
    for (int job = tile::cluster_index(); job < schedule.jobs();) {
      factors.template load<A, B>(pipeline, origin, {0, factors.steps});
      job += tile::cluster_count();
      origin = schedule.origin(job, tile::rank_in_cluster());
    }
    pipeline.finish();
  }

  static AICF_DEVICE void consume(const Arguments& arguments, Pipeline<Config>& pipeline,
                                  Writer writer, int warpgroup) {
    const auto& schedule = arguments.schedule;
    const int steps = arguments.factors.steps;
    const int team = warpgroup / kTeamSize;
    const tile::Turns turns(warpgroup);
    tile::wait_for_earlier_kernels();
    const float scale = arguments.epilogue.scale_at({});

    for (int job = tile::cluster_index() + team * tile::cluster_count(); job < schedule.jobs();
         job += kTeams * tile::cluster_count()) {
      const tile::Coordinate origin = schedule.origin(job, tile::rank_in_cluster());
      const bool is_last = job + tile::cluster_count() >= schedule.jobs();
      if (arguments.epilogue.bias.data != nullptr) {
        tile::RowVector<Config::kColumns>::prefetch(arguments.epilogue.bias, origin);
      }
      if (kTakesTurns && job != tile::cluster_index()) {
        pipeline.skip(steps);
        turns.wait();
      }
      Accumulator c(warpgroup % kTeamSize * Accumulator::kRows);
      multiply<Config>(pipeline, c, arguments.factors.form, steps, [&](int step) {
        if (kTakesTurns && step == steps - 1 && !is_last) turns.pass();
        if (kStaggers && steps >= kStepsToStagger) {
          if (warpgroup == 0 && step == steps - 1) turns.pass();
          if (warpgroup == 1 && step == steps - 1 - kLead) turns.wait();
        }
        if (kStoresLate && step == min(steps - 1, 3)) writer.complete_store();
      });
      store(arguments.epilogue, scale, c, origin, writer);
    }
    writer.finish();
  }

  static AICF_DEVICE void store(const Epilogue& epilogue, float scale, Accumulator& c,
                                tile::Coordinate origin, Writer& writer) {
    if (epilogue.is_short && !epilogue.is_empty) {
      const tile::Coordinate corner{origin.row + c.first_row(), origin.column, origin.batch};
      epilogue.apply_short<Config::kInputs == Inputs::kFp8>(c, corner, scale);
    }
    if (!epilogue.is_short || !writer.can_start_store()) {
      writer.store_by_patches(c, origin, [&](tile::Patch& patch) {
        if (!epilogue.is_short) epilogue(patch);
      });
    } else if (kStoresLate) {
      writer.start_store(c, origin);
    } else {
      writer.store_by_tma(c, origin);
    }
  }
};

template <class Config>
__global__ void __launch_bounds__(kThreads<Config>, 3 - Config::kWarpgroups)
    persistent_gemm(const __grid_constant__ typename Persistent<Config>::Arguments arguments) {
  using Gemm = Persistent<Config>;
  const int warpgroup = tile::warpgroup_index();
  if (threadIdx.x == kThreads<Config> - 1) {
    arguments.factors.a.map.prefetch();
    arguments.factors.b.map.prefetch();
    if (arguments.out.by_tma) arguments.out.map.prefetch();
  }
  if (warpgroup < Config::kWarpgroups) {
    arguments.factors.warm_up(
        arguments.schedule.origin(tile::cluster_index(), tile::rank_in_cluster()), 0);
  }
  tile::SharedMemory shared;
  auto* staging = shared.take<typename Gemm::Writer::Staging>(Config::kWarpgroups);
  Pipeline<Config> pipeline(shared, Gemm::kTeamSize, arguments.schedule.cluster_size());

  if (warpgroup == Config::kWarpgroups) {
    if (Config::kWarpgroups == 2) tile::give_up_registers();
    if (tile::elect_one_thread()) {
      with_tile_layouts<Config>(arguments.factors.form, [&]<class A, class B>(A*, B*) {
        Gemm::template produce<A, B>(arguments, pipeline);
      });
    }
  } else {
    if (Config::kWarpgroups == 2) tile::take_more_registers();
    Gemm::consume(arguments, pipeline, {arguments.out, staging[warpgroup]}, warpgroup);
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
  const auto launch = [](const sdk::Call& call, const Problem& problem, const Tactic& tactic,
                         int resident) {
    const sdk::Gemm& gemm = problem.gemm;
    const auto schedule = problem.schedule(tactic);
    const typename Persistent<Config>::Arguments arguments{
        Factors<Config>::of(problem, tactic),
        tile::any_store<typename Persistent<Config>::Accumulator>(gemm.out), Epilogue::of(gemm),
        schedule};
    sdk::launch_kernel(call, persistent_gemm<Config>,
                       persistent_launch<Config>(tactic, std::min(schedule.jobs(), resident)),
                       arguments);
  };
  return {Config::shape(), load, launch};
}

}  // namespace aicf::tensor_core
