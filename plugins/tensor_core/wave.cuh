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

#include "division.cuh"
#include "epilogue.cuh"
#include "partial_tile.cuh"

namespace aicf::tensor_core {

template <class TheConfig>
struct Wave {
  using Config = TheConfig;
  using Accumulator = tile::Accumulator<64, Config::kColumns>;
  using Writer = tile::TileWriter<Accumulator>;
  static constexpr int kWarps = 4 * Config::kWarpgroups;
  static constexpr int kQuads = Accumulator::kValues / 4;

  struct WarpSums {
    float4 quads[kQuads][tile::kWarpSize];
  };

  static_assert(
      Config::kWarpgroups * sizeof(typename Writer::Staging) +
              std::max(Ownership::slots(kWarps, 3), Ownership::slots(kWarps, kMostSplits)) *
                  sizeof(WarpSums) <=
          Pipeline<Config>::depth_for(tile::kMaxSharedBytes / (Config::kWarpgroups == 1 ? 2 : 1) -
                                      1024) *
              sizeof(Stage<Config>),
      "the staging buffers and the inbox must fit in the ring");

  struct Arguments {
    Factors<Config> factors;
    Division division;
    tile::TileStore out;
    Epilogue epilogue;
    int narrowing;
    PartialTileSpace relayed;  // null without a relay
  };

  static Arguments arguments_for(const GemmArguments& problem, const Tactic& tactic) {
    const bool grouped = tactic.needs_add_groups();
    const auto factors = Factors<Config>::of(problem, tactic);
    return {factors,
            {problem, tactic, factors.steps},
            tile::any_store<Accumulator>(grouped ? problem.partial_sums(tactic.groups)
                                                 : problem.gemm.out),
            grouped ? Epilogue{} : Epilogue::of(problem.gemm),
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
                                  Pipeline<Config>& pipeline, int warpgroup) {
    const Epilogue& epilogue = arguments.epilogue;
    tile::wait_for_earlier_kernels();
    const float scale = epilogue.scale_at({});
    Accumulator c(warpgroup * Accumulator::kRows);
    epilogue.prefetch(c, part.origin);
    multiply_in_width(arguments, pipeline, c, part.steps.count());

    const bool relays = arguments.relayed.sums != nullptr;
    if (relays && !relay(c, part, arguments)) return;

    tile::SharedMemory ring;
    auto* staging = ring.take<typename Writer::Staging>(Config::kWarpgroups);
    if (arguments.division.splits == 1) {
      tile::sync_threads(1, kWarps * tile::kWarpSize);
    } else if (!gather(c, part, arguments.division.splits, ring.take<WarpSums>())) {
      return;
    }
    Writer writer(arguments.out, staging[warpgroup]);
    const tile::Coordinate origin{part.origin.row, part.origin.column,
                                  relays ? part.origin.batch : arguments.division.batch_of(part)};
    const int end_column = origin.column + Config::kColumns - arguments.narrowing;
    epilogue.store(c, origin, scale, writer, false,
                   arguments.narrowing > 0 ? end_column : Writer::kNoEnd);
    writer.finish();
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

  /// Adds up this warp's sums in the block that owns them. Returns whether that is this one.
  static AICF_DEVICE bool gather(Accumulator& c, const Part& part, int splits, WarpSums* inbox) {
    const uint32_t warp = tile::warp_index();
    const auto [owner, first_slot] = Ownership::of(warp, kWarps, splits);
    tile::meet_cluster();  // the inbox lies in the owner's ring
    if (part.split != owner) {
      WarpSums& sums = inbox[first_slot + part.split - (part.split > owner ? 1 : 0)];
      tile::store_to_block<kQuads>(&sums.quads[0][tile::lane_index()], part.rank_of(owner),
                                   c.values);
    }
    tile::sync_cluster();
    if (part.split != owner) return false;

    // Tiles at an edge overlap, and must agree to the bit. So whoever owns a sum adds its parts in
    // the order of K: those before its own first, in the inbox.
    WarpSums* sums = inbox + first_slot;
    const uint32_t lane = tile::lane_index();
#pragma unroll 1
    for (uint32_t other = 1; other < owner; ++other, ++sums) {
#pragma unroll 4
      for (int i = 0; i < kQuads; ++i) {
        const float4 a = sums[0].quads[i][lane];
        float4& b = sums[1].quads[i][lane];
        b = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
      }
    }
#pragma unroll 1
    for (; sums != inbox + first_slot + splits - 1; ++sums) {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        const float4 quad = sums->quads[i][lane];
        c.values[4 * i] += quad.x;
        c.values[4 * i + 1] += quad.y;
        c.values[4 * i + 2] += quad.z;
        c.values[4 * i + 3] += quad.w;
      }
    }
    return true;
  }
};

template <class Config>
__global__ void __launch_bounds__(kThreads<Config>, Config::kWarpgroups == 1 ? 2 : 1)
    wave_gemm(const __grid_constant__ typename Wave<Config>::Arguments arguments) {
  using Gemm = Wave<Config>;
  const int warpgroup = tile::warpgroup_index();
  if (threadIdx.x == kThreads<Config> - 1) {
    arguments.factors.prefetch_maps();
    if (arguments.out.by_tma) arguments.out.map.prefetch();
  }
  tile::SharedMemory shared;
  Part part;
  Pipeline<Config> pipeline(shared, Config::kWarpgroups, arguments.division.schedule.cluster_size(),
                            [&] { part = arguments.division.of_this_block(); });

  if (warpgroup == Config::kWarpgroups) {
    if (Config::kWarpgroups > 1) tile::give_up_registers();
    if (tile::elect_one_thread()) {
      with_tile_layouts<Config>(arguments.factors.form, [&]<class A, class B>(A*, B*) {
        Gemm::template produce<A, B>(arguments, part, pipeline);
      });
    }
    __syncwarp();
    if (arguments.division.splits > 1) {  // all threads count at the barriers of `gather`
      tile::meet_cluster();
      tile::meet_cluster();
    }
  } else {
    arguments.factors.warm_up(part.origin, part.steps.first);
    if constexpr (Config::kWarpgroups > 1) tile::take_more_registers<Config::kWarpgroups>();
    Gemm::consume(arguments, part, pipeline, warpgroup);
  }
}

template <class Config>
Kernel wave_kernel() {
  return divided_kernel<Wave<Config>, wave_gemm<Config>>();
}

}  // namespace aicf::tensor_core
