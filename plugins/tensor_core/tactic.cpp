#include "tactic.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "cost_model.hpp"

namespace aicf::tensor_core {
namespace {

constexpr std::array<tile::Extent, 6> kSharers{{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {1, 4}, {4, 1}}};
constexpr int kMostWaveGroups = 32;  // beyond, thin tiles write fewer sums

/// Larger clusters seldom won, and never by much.
int largest_cluster(const Shape& shape, int blocks_per_sm) {
  return (shape.strategy == Strategy::kWave ? 8 : 4) / blocks_per_sm;
}

/// Visits each tactic with tiles of one width that the kernel can run on the problem.
template <class Visit>
void for_each_tactic(const Shape& shape, const sdk::Gemm& gemm, int narrowing, int64_t sms,
                     const Visit& visit) {
  const int columns = shape.columns - narrowing;
  const int64_t down = sdk::ceil_div(gemm.m, shape.rows);
  const int64_t across = sdk::ceil_div(gemm.n, columns);
  const int64_t tiles = down * across * gemm.batches;
  const int64_t steps = sdk::ceil_div(gemm.k, shape.depth);
  const bool is_wave = shape.strategy == Strategy::kWave;
  const auto groups = static_cast<int>(shape.can_split_k() ? std::min(sms / tiles, steps / 4) : 0);

  for (int blocks_per_sm = 1; blocks_per_sm <= (shape.warpgroups == 1 ? 2 : 1); ++blocks_per_sm) {
    const int64_t room = is_wave ? sms * blocks_per_sm / tiles : kMostSplits;
    const int64_t most_splits =
        shape.can_split_k() ? std::clamp<int64_t>(std::min(room, steps), 1, kMostSplits) : 1;
    for (const tile::Extent sharers : kSharers) {
      if (sharers.rows > down || sharers.columns > across) continue;
      if (sharers.rows > 1 && shape.columns < 64) continue;  // not worth sharing
      const Tactic plain{
          .sharers = sharers, .blocks_per_sm = blocks_per_sm, .narrowing = narrowing};
      for (Tactic tactic = plain; tactic.splits <= most_splits; ++tactic.splits) {
        if (tactic.cluster_size() <= largest_cluster(shape, blocks_per_sm)) visit(tactic);
      }
      if (shape.can_stream_k()) visit({.sharers = sharers, .stream_k = true});
      const bool is_whole = down % sharers.rows == 0 && across % sharers.columns == 0;
      if (groups < 2 || !is_whole || sharers.size() > (is_wave ? 2 : 1)) continue;
      Tactic grouped = plain;
      grouped.groups = groups;
      // `add_groups` writes down columns.
      if (!is_wave || (gemm.out.column_major() && groups <= kMostWaveGroups)) visit(grouped);
      grouped.relays = true;
      if (is_wave && groups <= kMostSplits && blocks_per_sm == 1) visit(grouped);
    }
  }
}

/// Visits each tactic that is worth an estimate, with that estimate.
template <class Visit>
void for_each_choice(const Shape& shape, const GemmArguments& problem, const AicfDeviceInfo& device,
                     int most_blocks, const Visit& visit) {
  const auto consider = [&](Tactic tactic) {
    if (tactic.cluster_size() > most_blocks) return;
    tactic.resident_clusters = clusters_at_one_block_per_sm(tactic, device) * tactic.blocks_per_sm;
    // Stream-K that finds no tile to split is the tactic without it.
    if (tactic.stream_k && problem.stream_k(tactic).split_jobs() == 0) return;
    visit(Choice{tactic, estimate_microseconds(shape, problem, tactic, device)});
  };
  if (shape.strategy == Strategy::kMmaSync) {
    consider({.sharers = {}, .blocks_per_sm = 2});
    return;
  }
  const sdk::Gemm& gemm = problem.gemm;
  const bool can_narrow =
      shape.strategy == Strategy::kWave && problem.b.order == tile::Order::kColumnMajor;
  int64_t narrower_tiles = -1;
  for (int narrowing = can_narrow ? kMostNarrowing : 0; narrowing >= 0; narrowing -= 8) {
    const int64_t tiles = sdk::ceil_div(gemm.m, shape.rows) * gemm.batches *
                          sdk::ceil_div(gemm.n, shape.columns - narrowing);
    if (narrowing > 0 && tiles > 2 * device.sm_count) continue;
    if (std::exchange(narrower_tiles, tiles) == tiles) continue;  // it would only add padding
    for_each_tactic(shape, gemm, narrowing, device.sm_count, consider);
  }
}

bool divide_k_alike(const Tactic& a, const Tactic& b) {
  return a.splits == b.splits && a.groups == b.groups && a.relays == b.relays &&
         a.stream_k == b.stream_k;
}

}  // namespace

std::vector<Choice> all_choices(const Shape& shape, const GemmArguments& problem,
                                const AicfDeviceInfo& device, int most_blocks) {
  std::vector<Choice> all;
  for_each_choice(shape, problem, device, most_blocks,
                  [&](const Choice& choice) { all.push_back(choice); });
  std::ranges::stable_sort(all, {}, &Choice::microseconds);
  return all;
}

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
  std::vector<Choice> left = all_choices(shape, problem, device, most_blocks);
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
