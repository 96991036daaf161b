// For outputs of about one wave of large tiles. Each block computes one tile, so its ring of stages
// can take all the shared memory, and is free afterwards. Where whole tiles would leave SMs idle,
// they are made narrower, in steps of 8 columns, or K is divided in one of three ways:
//
//   splits  Each block of a cluster owns some of the tile's warps, and the others send it theirs.
//   relay   Groups of blocks leave their sums in the workspace for the group that starts last. That
//           leaves the cluster to multicast, where clusters of four would leave SMs unused.
//   groups  Where they are many, a second kernel adds them up.
//
//   global ──TMA──► stage ring ──wgmma──► accumulator ──add up──► one block ──epilogue──► global
#pragma once

#include "inbox.cuh"
#include "partial_tile.cuh"
#include "wave_writer.cuh"

namespace aicf::tensor_core {

template <class TheConfig>
struct Wave {
  using Config = TheConfig;
  using Accumulator = tile::Accumulator<64, Config::kColumns>;
  using Writer = WaveWriter<Config>;
  static constexpr int kWarps = 4 * Config::kWarpgroups;
  using Inbox = tensor_core::Inbox<Accumulator, kWarps>;

  static_assert(
      std::max(sizeof(typename Writer::Staging), Inbox::kBytes) + sizeof(Stage<Config>) + 1024 <=
          shared_bytes({.sharers = {}, .blocks_per_sm = Config::kWarpgroups == 1 ? 2 : 1}),
      "the inbox, and then the staged tile, must fit in the ring");

  struct Arguments {
    Factors<Config> factors;
    typename Pipeline<Config>::Size ring;
    Division division;
    WaveOutput out;
    int narrowing;
    PartialTileSpace relayed;  // null without a relay

    AICF_DEVICE bool relays() const { return relayed.sums != nullptr; }
  };

  static Arguments arguments_for(const GemmArguments& problem, const Tactic& tactic) {
    const auto factors = Factors<Config>::of(problem, tactic);
    const uint32_t stage_bytes = Config::shape().stage_bytes(tactic, problem.b.order);
    return {factors,
            {Pipeline<Config>::depth_for(shared_bytes(tactic) - sizeof(tile::Barrier), stage_bytes),
             stage_bytes},
            {problem, tactic, factors.steps},
            WaveOutput::of(problem, tactic),
            tactic.narrowing,
            tactic.relays ? problem.partials(tactic) : PartialTileSpace{}};
  }

  template <class A, class B>
  static AICF_DEVICE void produce(const Arguments& arguments, const Part& part,
                                  Pipeline<Config>& pipeline) {
    tile::wait_for_earlier_kernels();
    tile::let_next_kernel_start();
    arguments.factors.template load<A, B>(pipeline, part.origin, part.steps);
    pipeline.finish();
  }

  static AICF_DEVICE void consume(const Arguments& arguments, const Part& part,
                                  Pipeline<Config>& pipeline, tile::Barrier& landed,
                                  int warpgroup) {
    const int splits = arguments.division.splits;
    if (splits > 1 && threadIdx.x == 0) Inbox::open(landed, part.split, splits);
    __syncwarp();
    tile::wait_for_earlier_kernels();
    const Writer writer(arguments.out, window_of(arguments, part));
    Accumulator c(warpgroup * Accumulator::kRows);
    multiply_in_width(arguments, pipeline, c, part.steps.count());
    if (arguments.relays() && !relay(c, part, arguments)) return;
    if (splits > 1) Inbox::gather(landed, c, part, splits);
    writer.store(c.values);
  }

  /// The rows of the warps that this block owns.
  static AICF_DEVICE Window window_of(const Arguments& arguments, const Part& part) {
    const auto first_row = [&](uint32_t split) -> int {
      return Ownership::first_warp(split, kWarps, arguments.division.splits) * 16;
    };
    const int batch = arguments.relays() ? part.origin.batch : arguments.division.batch_of(part);
    return {{part.origin.row, part.origin.column, batch},
            first_row(part.split),
            first_row(part.split + 1),
            Config::kColumns - arguments.narrowing};
  }

  /// An instruction's width is fixed, so each width has a main loop of its own.
  template <int Narrowing = 0>
  static AICF_DEVICE void multiply_in_width(const Arguments& arguments, Pipeline<Config>& pipeline,
                                            Accumulator& c, int steps) {
    if constexpr (Narrowing < kMostNarrowing) {
      if (arguments.narrowing != Narrowing)
        return multiply_in_width<Narrowing + 8>(arguments, pipeline, c, steps);
    }
    Form form = arguments.factors.form;
    if (Narrowing > 0) form.b_order = tile::Order::kColumnMajor;  // the only one that narrows
    tile::Accumulator<64, Config::kColumns - Narrowing> narrow(c.first_row());
    if (kClearsSums<Config>) narrow.clear();
    multiply<Config>(pipeline, narrow, form, steps, [](int) {});
#pragma unroll
    for (int i = 0; i < Accumulator::kValues; ++i) {
      c.values[i] = i < narrow.kValues ? narrow.values[i] : 0;
    }
  }

  /// Passes the sums on, or adds the other groups' to them. Returns whether they are now whole.
  static AICF_DEVICE bool relay(Accumulator& c, const Part& part, const Arguments& arguments) {
    const Division& division = arguments.division;
    const int blocks = division.schedule.jobs() * part.sharers;  // in a group
    const int last = division.groups - 1;
    if (part.group != last) {
      PartialTile<Accumulator>(arguments.relayed, blockIdx.x, kWarps).store_partial(c, 0);
      return false;
    }
#pragma unroll 1
    for (int block = blockIdx.x - last * blocks; block < last * blocks; block += blocks) {
      PartialTile<Accumulator>(arguments.relayed, block, kWarps).add_partial(c, 0);
    }
    return true;
  }
};

template <class Config>
__global__ void __launch_bounds__(kThreads<Config>, Config::kWarpgroups == 1 ? 2 : 1)
    wave_gemm(const __grid_constant__ typename Wave<Config>::Arguments arguments) {
  using Gemm = Wave<Config>;
  const int warpgroup = tile::warpgroup_index();
  if (threadIdx.x == kThreads<Config> - 1) arguments.factors.prefetch_maps();
  tile::SharedMemory shared;
  Part part;
  Pipeline<Config> pipeline(shared, arguments.ring, Config::kWarpgroups,
                            arguments.division.schedule.cluster_size(),
                            [&] { part = arguments.division.of_this_block(); });

  if (warpgroup == Config::kWarpgroups) {
    if (Config::kWarpgroups > 1) tile::give_up_registers();
    if (tile::elect_one_thread()) {
      with_tile_layouts<Config>(arguments.factors.form, [&]<class A, class B>(A*, B*) {
        Gemm::template produce<A, B>(arguments, part, pipeline);
      });
    }
    __syncwarp();
    if (arguments.division.splits > 1) tile::meet_cluster();
  } else {
    arguments.factors.warm_up(part.origin, part.steps.first);
    if constexpr (Config::kWarpgroups > 1) tile::take_more_registers<Config::kWarpgroups>();
    Gemm::consume(arguments, part, pipeline, *shared.take<tile::Barrier>(), warpgroup);
  }
}

template <class Config>
Kernel wave_kernel() {
  return divided_kernel<Wave<Config>, wave_gemm<Config>>();
}

}  // namespace aicf::tensor_core
