#include "tactic.hpp"

#include <algorithm>
#include <limits>

#include "cost_model.hpp"

namespace aicf::tensor_core {
namespace {

/// Larger clusters won on no shape that was tried, and nor did four blocks at two to an SM.
int largest_cluster(int blocks_per_sm) { return blocks_per_sm == 1 ? 4 : 2; }

/// Visits each tactic that the kernel can run on the problem, with its estimate.
template <class Visit>
void for_each_choice(const Shape& shape, const GemmArguments& problem, const AicfDeviceInfo& device,
                     int most_blocks, const Visit& visit) {
  const sdk::Gemm& gemm = problem.gemm;
  const int64_t down = sdk::ceil_div(gemm.m, shape.rows);
  const int64_t across = sdk::ceil_div(gemm.n, shape.columns);
  const int64_t tiles = down * across * gemm.batches;
  const int64_t steps = sdk::ceil_div(gemm.k, shape.depth);

  const auto consider = [&](Tactic tactic) {
    if (tactic.sharers.rows > down || tactic.sharers.columns > across) return;
    if (tactic.cluster_size() > std::min(most_blocks, largest_cluster(tactic.blocks_per_sm)))
      return;
    if (tactic.splits * tactic.groups > steps) return;
    tactic.resident_clusters = clusters_at_one_block_per_sm(tactic, device) * tactic.blocks_per_sm;
    visit(Choice{tactic, estimate_microseconds(shape, problem, tactic, device)});
  };

  if (shape.strategy == Strategy::kMmaSync) {
    consider({.sharers = {}, .blocks_per_sm = 2});
    return;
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
}

bool divide_k_alike(const Tactic& a, const Tactic& b) {
  return a.splits == b.splits && a.groups == b.groups && a.stream_k == b.stream_k;
}

}  // namespace

Choice choose_tactic(const Shape& shape, const GemmArguments& problem,
                     const AicfDeviceInfo& device) {
  Choice best{{}, std::numeric_limits<double>::infinity()};
  for_each_choice(shape, problem, device, INT_MAX, [&](const Choice& choice) {
    if (choice.microseconds < best.microseconds) best = choice;
  });
  return best;
}

std::vector<Tactic> tactics_to_race(const Shape& shape, const GemmArguments& problem,
                                    const AicfDeviceInfo& device, int most_blocks) {
  std::vector<Choice> left;
  for_each_choice(shape, problem, device, most_blocks, [&](const Choice& choice) {
    // Stream-K that finds no tile to split is the tactic without it.
    if (!choice.tactic.stream_k || problem.stream_k(choice.tactic).split_jobs() > 0)
      left.push_back(choice);
  });
  std::ranges::stable_sort(left, {}, &Choice::microseconds);

  std::vector<Tactic> raced;
  while (raced.size() < kRacedTactics && !left.empty()) {
    auto next = std::ranges::find_if(left, [&](const Choice& choice) {
      return raced.empty() || divide_k_alike(choice.tactic, raced[0]) == (raced.size() == 2);
    });
    if (next == left.end()) next = left.begin();
    raced.push_back(next->tactic);
    left.erase(next);
  }
  return raced;
}

}  // namespace aicf::tensor_core
