// One block draws a row's token from the summaries of its groups and, for top-k and top-p, from its
// scores. It reads only the groups whose largest score can matter.
//
// Top-k's threshold is a radix select. The k-th largest of the groups' maxima bounds it from below,
// so that select reads about k groups. Top-p needs no threshold: it keeps a token if those that
// sort above it have less than that share of the mass. So the best draw is tested, and if it fails,
// the best of those above it. That takes 1 - log(top_p) tests on average.
#pragma once

#include <cfloat>

#include "gpu.cuh"
#include "radix_select.cuh"
#include "tally.cuh"

namespace aicf::decode {

/// A group is the tokens that a warp takes at once, and each lane has a vector of them.
constexpr int kPerLane = 8;
constexpr int kGroup = 32 * kPerLane;
using Floats = tile::Vector<float, kPerLane>;

/// Of a group. A mass is exp(score - the group's largest).
struct Summary {
  uint64_t best;   // the rank of the largest score
  uint64_t drawn;  // that of the largest mass / noise; 0 if no score is finite
  float mass;
};

struct Choice {
  Matrix logits, seen, noise, token;
  float penalty, inverse_penalty, inverse_temperature, top_p;
  uint32_t top_k;
  uint32_t groups;     // in a row
  uint32_t pitch;      // the tokens of a row, in whole vectors
  float* scores;       // rows × pitch, padded with -inf; null without top-k and top-p
  Summary* summaries;  // rows × groups
};

/// The tokens from some place on, in a stable ascending sort of the scores. None has -inf.
struct Kept {
  float score;
  uint32_t token;

  [[nodiscard]] AICF_DEVICE bool has(float its_score, uint32_t its_token) const {
    return its_score > score || (its_score == score && its_token >= token);
  }
  static AICF_DEVICE Kept from(float least) { return {fmaxf(least, -FLT_MAX), 0}; }
};

/// The rank of the best draw among a lane's tokens, which start at `first`. 0 if none is kept.
AICF_DEVICE uint64_t best_draw(const Floats& scores, const Floats& noise, uint32_t first,
                               float largest, Kept kept) {
  uint64_t best = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const float ratio = __fdividef(__expf(scores[i] - largest), noise[i]);
    if (kept.has(scores[i], first + i)) best = larger(best, ranked(ratio, first + i));
  }
  return best;
}

AICF_DEVICE float kept_mass(const Floats& scores, uint32_t first, float largest, Kept kept) {
  float mass = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    mass += kept.has(scores[i], first + i) ? __expf(scores[i] - largest) : 0;
  }
  return mass;
}

class Draw {
 public:
  static constexpr int kBytesOfBound = 3;
  static constexpr int kBins = (kBytesOfBound + 4) * RadixSelect::kBins;

  /// The row's largest score is finite.
  AICF_DEVICE Draw(const Choice& choice, BlockTally& block, float largest)
      : choice_(&choice),
        block_(&block),
        summaries_(choice.summaries + int64_t{blockIdx.x} * choice.groups),
        scores_(choice.scores + int64_t{blockIdx.x} * choice.pitch),
        largest_(largest) {}

  /// `bins` is kBins of zeroed shared memory.
  AICF_DEVICE uint32_t token(uint32_t* bins) const {
    if (choice_->scores == nullptr) return index_in(best_summary([](uint32_t) { return true; }));
    Kept kept = Kept::from(choice_->top_k != 0 ? value_of_key(top_k_key(bins)) : -INFINITY);
    if (choice_->top_p >= 1) return draw(kept);
    const float limit = choice_->top_p * (choice_->top_k != 0 ? mass(kept) : whole_mass());
    while (true) {  // fewer are kept each time
      const uint32_t token = draw(kept);
      kept = {scores_[token], token + 1};
      if (const float above = mass(kept); !(above > 0 && above >= limit)) return token;
    }
  }

 private:
  /// Calls `visit(scores, first token)` in each lane, for the groups whose summaries are wanted.
  template <class IsWanted, class Visit>
  AICF_DEVICE void for_each_group(const IsWanted& is_wanted, const Visit& visit) const {
    const unsigned lane = threadIdx.x % 32;
    const unsigned warps = blockDim.x / 32;
    for (uint32_t start = threadIdx.x / 32; start < choice_->groups; start += blockDim.x) {
      const uint32_t own = start + lane * warps;
      uint32_t wanted = __ballot_sync(~0U, own < choice_->groups && is_wanted(summaries_[own]));
#pragma unroll 1
      for (; wanted != 0; wanted &= wanted - 1) {
        const uint32_t first = (start + (__ffs(wanted) - 1) * warps) * kGroup + lane * kPerLane;
        if (first < choice_->pitch) visit(tile::load_aligned<kPerLane>(scores_ + first), first);
      }
    }
  }

  [[nodiscard]] AICF_DEVICE uint32_t top_k_key(uint32_t* bins) const {
    RadixSelect bound(bins, choice_->top_k);
#pragma unroll 1
    for (int byte = 0; byte < kBytesOfBound && choice_->top_k <= choice_->groups; ++byte) {
      for (uint32_t group = threadIdx.x; group < choice_->groups; group += blockDim.x) {
        bound.count(summaries_[group].best >> 32);
      }
      bound.find_next_byte();
    }
    RadixSelect select(bins + kBytesOfBound * RadixSelect::kBins, choice_->top_k);
#pragma unroll 1
    for (int byte = 0; byte < 4; ++byte) {
      const float least = value_of_key(max(max(bound.found(), select.found()), key_of(-INFINITY)));
      for_each_group([&](const Summary& group) { return value_in(group.best) >= least; },
                     [&](const Floats& scores, uint32_t /*first*/) {
#pragma unroll
                       for (int i = 0; i < kPerLane; ++i) {
                         if (scores[i] >= least) select.count(key_of(scores[i]));
                       }
                     });
      select.find_next_byte();
    }
    return select.found();
  }

  /// What turns a group's masses into the row's.
  [[nodiscard]] AICF_DEVICE float scale_of(const Summary& group) const {
    return __expf(value_in(group.best) - largest_);
  }

  [[nodiscard]] AICF_DEVICE uint64_t draw_of(const Summary& group) const {
    if (group.drawn == 0) return 0;
    return ranked(value_in(group.drawn) * scale_of(group), index_in(group.drawn));
  }

  /// The best of the groups' own draws whose tokens count.
  template <class Counts>
  [[nodiscard]] AICF_DEVICE uint64_t best_summary(const Counts& counts) const {
    uint64_t best = 0;
    for (uint32_t i = threadIdx.x; i < choice_->groups; i += blockDim.x) {
      const uint64_t drawn = draw_of(summaries_[i]);
      if (drawn != 0 && counts(index_in(drawn))) best = larger(best, drawn);
    }
    return block_->largest(best);
  }

  /// Only a group whose own draw is not kept, and is better than all that are, may hold a better.
  [[nodiscard]] AICF_DEVICE uint32_t draw(Kept kept) const {
    const uint64_t known =
        best_summary([&](uint32_t token) { return kept.has(scores_[token], token); });
    uint64_t best = known;
    for_each_group(
        [&](const Summary& group) {
          return value_in(group.best) >= kept.score && draw_of(group) > known;
        },
        [&](const Floats& scores, uint32_t first) {
          const auto noise = tile::load_or_gather<kPerLane>(
              span_of<const float>(choice_->noise, blockIdx.x), first);
          best = larger(best, best_draw(scores, noise, first, largest_, kept));
        });
    return index_in(block_->largest(best));
  }

  [[nodiscard]] AICF_DEVICE float whole_mass() const {
    float total = 0;
    for (uint32_t i = threadIdx.x; i < choice_->groups; i += blockDim.x) {
      total += summaries_[i].mass * scale_of(summaries_[i]);
    }
    return block_->sum(total);
  }

  [[nodiscard]] AICF_DEVICE float mass(Kept kept) const {
    float total = 0;
    for_each_group([&](const Summary& group) { return value_in(group.best) >= kept.score; },
                   [&](const Floats& scores, uint32_t first) {
                     total += kept_mass(scores, first, largest_, kept);
                   });
    return block_->sum(total);
  }

  const Choice* choice_;
  BlockTally* block_;
  const Summary* summaries_;
  const float* scores_;
  float largest_;
};

}  // namespace aicf::decode
