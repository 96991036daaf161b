#include "tactic.hpp"

#include <algorithm>
#include <limits>

#include "cost_model.hpp"

namespace aicf::tensor_core {
namespace {

/// Larger clusters won on no shape that was tried, and nor did four blocks at two to an SM.
int largest_cluster(int blocks_per_sm) { return blocks_per_sm == 1 ? 4 : 2; }

}  // namespace

Choice choose_tactic(const Shape& shape, const GemmArguments& problem, const AicfDeviceInfo& device,
                     int most_blocks) {
  const sdk::Gemm& gemm = problem.gemm;
  const int64_t down = sdk::ceil_div(gemm.m, shape.rows);
  const int64_t across = sdk::ceil_div(gemm.n, shape.columns);
  const int64_t tiles = down * across * gemm.batches;
  const int64_t steps = sdk::ceil_div(gemm.k, shape.depth);

  Choice best{{}, std::numeric_limits<double>::infinity()};
  const auto consider = [&](Tactic tactic) {
    if (tactic.sharers.rows > down || tactic.sharers.columns > across) return;
    if (tactic.cluster_size() > std::min(most_blocks, largest_cluster(tactic.blocks_per_sm)))
      return;
    if (tactic.splits * tactic.groups > steps) return;
    tactic.resident_clusters = clusters_at_one_block_per_sm(tactic, device) * tactic.blocks_per_sm;
    const double microseconds = estimate_microseconds(shape, problem, tactic, device);
    if (microseconds < best.microseconds) best = {tactic, microseconds};
  };

  if (shape.strategy == Strategy::kMmaSync) {
    consider({.sharers = {}, .blocks_per_sm = 2});
    return best;
  }
  const bool splits_k = shape.strategy == Strategy::kSplit;
  const auto groups = static_cast<int>(std::min(device.sm_count / tiles, steps / 4));
  for (int blocks_per_sm = 1; blocks_per_sm <= (shape.warpgroups == 1 ? 2 : 1); ++blocks_per_sm) {
    for (const tile::Extent sharers : {tile::Extent{1, 1}, {2, 1}, {1, 2}, {2, 2}, {1, 4}}) {
      if (sharers.rows > 1 && shape.columns < 64) continue;  // too little of b to be worth sharing
      for (int splits = 1; splits <= (splits_k ? 4 : 1); ++splits) {
        consider({sharers, splits, 1, blocks_per_sm});
      }
      if (shape.can_stream_k()) consider({.sharers = sharers, .stream_k = true});
    }
    if (splits_k && groups > 1) consider({{}, 1, groups, blocks_per_sm});
  }
  return best;
}

}  // namespace aicf::tensor_core
