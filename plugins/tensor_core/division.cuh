// For kernels that give each block one tile and one part of K: which tile and which part, and the
// launch.
#pragma once

#include <aicf/tile/threads.cuh>

#include "kernels.hpp"
#include "mainloop.cuh"

namespace aicf::tensor_core {

/// What one block does. Blocks that share loads have neighbouring ranks.
struct Part {
  uint32_t sharers;
  uint32_t sharer;
  uint32_t split;
  uint32_t group;
  tile::Coordinate origin;
  Steps steps;

  /// The rank of the block that has the same tile, and that split of K.
  AICF_DEVICE uint32_t rank_of(uint32_t other_split) const {
    return other_split * sharers + sharer;
  }
};

struct Division {
  Division(const GemmArguments& problem, const Tactic& tactic, int steps)
      : schedule(problem.schedule(tactic)),
        splits(tactic.splits),
        groups(tactic.groups),
        last_extra(tactic.relays ? std::min(kRelayLead, steps - groups) : 0),
        steps_in_each((steps - last_extra) / (splits * groups)),
        longer_parts((steps - last_extra) % (splits * groups)) {}

  /// The steps in which a group passes its sums on, and which the last group takes more.
  static constexpr int kRelayLead = 5;

  int clusters() const { return schedule.jobs() * groups; }

  AICF_DEVICE Part of_this_block() const {
    const uint32_t sharers = schedule.cluster_size();
    const uint32_t split = tile::quotient(tile::rank_in_cluster(), sharers);
    const uint32_t sharer = tile::rank_in_cluster() - split * sharers;
    const uint32_t group = tile::quotient(tile::cluster_index(), schedule.jobs());
    const uint32_t job = tile::cluster_index() - group * schedule.jobs();
    const auto first_step = [&](int part) {
      return part * steps_in_each + min(part, longer_parts);
    };
    const int part = group * splits + split;
    return {sharers,
            sharer,
            split,
            group,
            schedule.origin(job, sharer),
            {first_step(part), first_step(part + 1) + (group == groups - 1 ? last_extra : 0)}};
  }

  /// The output's batch. Each group has its own, for `add_groups`.
  AICF_DEVICE int batch_of(const Part& part) const {
    return part.origin.batch * groups + part.group;
  }

  tile::Schedule<> schedule;
  int splits;
  int groups;
  int last_extra;
  int steps_in_each;
  int longer_parts;
};

/// `Function` takes what `Gemm::arguments_for` makes, which has a `division`.
template <class Gemm, auto Function>
Kernel divided_kernel() {
  using Config = typename Gemm::Config;
  const auto load = [](const Tactic& tactic) {
    sdk::load_kernel(Function, tile::kMaxSharedBytes);
    load_add_groups();
    return sdk::resident_clusters(Function, launch_shape<Config>(tactic, 1));
  };
  const auto launch = [](const sdk::Call& call, const GemmArguments& problem,
                         const Tactic& tactic) {
    const auto arguments = Gemm::arguments_for(problem, tactic);
    sdk::launch_kernel(call, Function, launch_shape<Config>(tactic, arguments.division.clusters()),
                       arguments);
    if (tactic.needs_add_groups()) add_groups(call, problem, tactic.groups);
  };
  return {Config::shape(), load, launch};
}

}  // namespace aicf::tensor_core
