// One block draws a row's token from the summaries of its groups and, for top-k and top-p, from its
// scores. It reads only the groups whose largest score can matter.
//
// Top-k's threshold is a radix select. The k-th largest of the groups' maxima bounds it from below,
// so that select reads about k groups. Top-p needs no threshold: it keeps a token if those that
// sort above it have less than that share of the mass. So the best draw is tested, and if it fails,
// the best of those above it. That takes 1 - log(top_p) tests on average.
#pragma once

#include "plugin.hpp"
#include "tally.cuh"

namespace aicf::decode {

/// A group is the tokens that a warp takes at once. Lane l has those at l, l + 32 and so on.
constexpr int kPerLane = 8;
constexpr int kGroup = 32 * kPerLane;

/// A mass is exp(score - the group's largest).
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
  Summary* summaries;  // rows × groups
  float* scores;       // rows × tokens; null without top-k and top-p
};

/// Adds a lane's tokens of one group, but for those whose score is -inf. The first is token
/// `first`.
AICF_DEVICE void add_tokens(Tally& tally, const float (&scores)[kPerLane],
                            const float (&noise)[kPerLane], uint32_t first, float largest) {
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (scores[i] == -INFINITY) continue;
    const float mass = __expf(scores[i] - largest);
    tally.mass += mass;
    tally.rank = larger(tally.rank, ranked(__fdividef(mass, noise[i]), first + 32 * i));
  }
}

/// Finds the k-th largest of some keys a byte at a time, from the top.
class RadixSelect {
 public:
  static constexpr int kBins = 256;

  /// `bins` is zeroed shared memory, with kBins for each byte that will be found.
  AICF_DEVICE RadixSelect(uint32_t* bins, uint32_t k) : bins_(bins), k_(k) {}

  /// The bytes so far, and then zeros.
  [[nodiscard]] AICF_DEVICE uint32_t found() const { return found_; }

  AICF_DEVICE void count(uint32_t key) const {
    if ((key ^ found_) >> shift_ < kBins) atomicAdd(&bins_[key >> shift_ & (kBins - 1)], 1U);
  }

  /// For all threads, once they have counted k keys or more. Each warp works the byte out alone.
  AICF_DEVICE void find_next_byte() {
    constexpr int kOwned = kBins / 32;
    __syncthreads();
    const unsigned lane = threadIdx.x % 32;
    const uint32_t* owned = bins_ + lane * kOwned;
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kOwned; ++i) own += owned[i];
    uint32_t from_here = own;  // up to the last bin
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const uint32_t other = __shfl_down_sync(~0U, from_here, distance);
      if (lane + distance < 32) from_here += other;
    }
    uint32_t above = from_here - own;
    int bin = kOwned - 1;
#pragma unroll
    for (int i = kOwned - 1; i > 0; --i) {
      if (bin != i || above + owned[i] >= k_) continue;
      above += owned[i];
      bin = i - 1;
    }
    const int holder = 31 - __clz(__ballot_sync(~0U, from_here >= k_));
    found_ |= __shfl_sync(~0U, lane * kOwned + bin, holder) << shift_;
    k_ -= __shfl_sync(~0U, above, holder);
    shift_ -= 8;
    bins_ += kBins;
  }

 private:
  uint32_t* bins_;
  uint32_t k_;
  uint32_t found_ = 0;
  int shift_ = 24;
};

class Draw {
 public:
  static constexpr int kBytesOfBound = 3;
  static constexpr int kBins = (kBytesOfBound + 4) * RadixSelect::kBins;

  /// The row's largest score is finite.
  AICF_DEVICE Draw(const Choice& choice, BlockTally& block, float largest)
      : choice_(&choice),
        block_(&block),
        summaries_(choice.summaries + int64_t{blockIdx.x} * choice.groups),
        largest_(largest) {}

  /// `bins` is kBins of zeroed shared memory.
  AICF_DEVICE uint32_t token(uint32_t* bins) const {
    const Tally all =
        choice_->top_k != 0 ? draw_from(uint64_t{top_k_key(bins)} << 32) : merged_summaries();
    uint32_t token = index_in(all.rank);
    while (choice_->top_p < 1) {
      const uint64_t next_place = place_of(score_of(token), token) + 1;
      const float above = mass_from(next_place);
      if (!(above > 0 && above >= choice_->top_p * all.mass)) break;
      token = index_in(draw_from(next_place).rank);
    }
    return token;
  }

 private:
  /// In a stable ascending sort.
  static AICF_DEVICE uint64_t place_of(float score, uint32_t token) {
    return uint64_t{key_of(score)} << 32 | token;
  }

  [[nodiscard]] AICF_DEVICE float score_of(uint32_t token) const {
    const int64_t count = choice_->logits.columns;
    return token < static_cast<uint32_t>(count) ? choice_->scores[blockIdx.x * count + token]
                                                : -INFINITY;
  }

  /// Calls `visit(scores, first token)` in each lane, for the groups with a key of `least` or more.
  template <class Visit>
  AICF_DEVICE void for_each_group(uint32_t least, const Visit& visit) const {
    const unsigned lane = threadIdx.x % 32;
    const unsigned warps = blockDim.x / 32;
    for (uint32_t start = threadIdx.x / 32; start < choice_->groups; start += blockDim.x) {
      const uint32_t own = start + lane * warps;
      uint32_t live =
          __ballot_sync(~0U, own < choice_->groups && summaries_[own].best >> 32 >= least);
      for (; live != 0; live &= live - 1) {
        const uint32_t first = (start + (__ffs(live) - 1) * warps) * kGroup + lane;
        float scores[kPerLane];
#pragma unroll
        for (int i = 0; i < kPerLane; ++i) scores[i] = score_of(first + 32 * i);
        visit(scores, first);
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
      const uint32_t least = max(bound.found(), select.found());
      for_each_group(least, [&](const float (&scores)[kPerLane], uint32_t /*first*/) {
#pragma unroll
        for (const float score : scores) {
          if (key_of(score) >= least) select.count(key_of(score));
        }
      });
      select.find_next_byte();
    }
    return select.found();
  }

  [[nodiscard]] AICF_DEVICE Tally merged_summaries() const {
    Tally tally;
    for (uint32_t group = threadIdx.x; group < choice_->groups; group += blockDim.x) {
      const Summary summary = summaries_[group];
      if (summary.drawn == 0) continue;
      const float scale = __expf(value_in(summary.best) - largest_);
      tally.mass += summary.mass * scale;
      tally.rank =
          larger(tally.rank, ranked(value_in(summary.drawn) * scale, index_in(summary.drawn)));
    }
    return block_->combine(tally);
  }

  [[nodiscard]] AICF_DEVICE float mass_from(uint64_t place) const {
    float mass = 0;
    for_each_group(place >> 32, [&](const float (&scores)[kPerLane], uint32_t first) {
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (place_of(scores[i], first + 32 * i) >= place) mass += __expf(scores[i] - largest_);
      }
    });
    return block_->combine({0, mass}).mass;
  }

  [[nodiscard]] AICF_DEVICE Tally draw_from(uint64_t place) const {
    Tally tally;
    for_each_group(place >> 32, [&](float (&scores)[kPerLane], uint32_t first) {
      float noise[kPerLane];
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (place_of(scores[i], first + 32 * i) < place) scores[i] = -INFINITY;
        noise[i] =
            scores[i] == -INFINITY ? 1 : element<float>(choice_->noise, first + 32 * i, blockIdx.x);
      }
      add_tokens(tally, scores, noise, first, largest_);
    });
    return block_->combine(tally);
  }

  const Choice* choice_;
  BlockTally* block_;
  const Summary* summaries_;
  float largest_;
};

}  // namespace aicf::decode
