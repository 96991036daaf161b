// From a tile of q × kᵀ to its weights: the scale, the cap, the masks and the softmax. All kernels
// share it. Each rare step is one branch that a whole warp takes or leaves.
#pragma once

#include <aicf/tile/convert.cuh>
#include <aicf/tile/softmax.cuh>
#include <aicf/tile/threads.cuh>

#include "mask_spans.hpp"
#include "plan.hpp"

namespace aicf::attention {

/// What a launch does to each score.
struct ScoreRule {
  explicit ScoreRule(const sdk::Attention& call, MaskSpans mask_spans = {})
      : is_plain(call.softcap == 0 && (!call.mask.present() || mask_spans.present()) &&
                 call.scale > 1e-30),
        is_capped(call.softcap != 0),
        before_cap(is_capped ? static_cast<float>(call.scale / call.softcap) : 0),
        factor(static_cast<float>((is_capped ? call.softcap : call.scale) * M_LOG2E)),
        spans(mask_spans) {}

  bool is_plain;  // then the softmax can apply `factor` for free, if a job has no holes
  bool is_capped;
  float before_cap;
  float factor;     // to base 2
  MaskSpans spans;  // only for Masks::kBool
};

/// One instruction, good to 2^-11.
AICF_DEVICE float quick_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/// The softmax of some rows of a job, which are those of the accumulator `Scores`.
template <class T, class Scores, Masks TakenMasks>
class Scoring {
 public:
  using Rows = tile::PerRow<Scores>;

  /// The rows are those of a band from `first_row`.
  AICF_DEVICE Scoring(const Jobs& jobs, const ScoreRule& rule, int band, int first_row)
      : jobs_(jobs), rule_(rule), band_(band), first_row_(first_row) {}

  /// Of several that share a row's keys, only one takes the sink.
  AICF_DEVICE void start(const Job& job, bool takes_sink = true) {
    softmax = {};
    common_ = {tile::uniform(job.common.first), tile::uniform(job.common.end)};
    if constexpr (TakenMasks == Masks::kBool) has_holes_ = tile::uniform(job.has_holes) != 0;
    if (!jobs_.call.sinks.present() || !takes_sink) return;
    if (tile::uniform(job.live.end - job.live.first) == 0) return;  // zeros, even if a sink is NaN
#pragma unroll
    for (int slot = 0; slot < tile::kSlots<Scores>; ++slot) {
      softmax.start_with(slot, sink_of(row_in(job, slot).head) * tile::kLog2E);
    }
  }

  /// Replaces the products with the keys from `first_key` by their weights. Returns the factors for
  /// the sums so far.
  AICF_DEVICE Rows weigh(Scores& scores, const Job& job, int first_key) {
    const int lane_key = first_key + tile::first_column_of_lane();
    const bool is_plain = rule_.is_plain && !has_holes_;
    if (!is_plain) [[unlikely]]
      adjust(scores, job, lane_key);
    // Hidden scores are replaced, not added to, since a dead key may hold NaN.
    if (first_key + Scores::kColumns > common_.end) [[unlikely]] {
      const auto end = Limits::of([&](int slot) { return visible(job, slot).end - lane_key; });
      tile::for_each_in_rows(scores, [&](float& score, int slot, int distance) {
        if (distance >= end[slot]) score = tile::minus_infinity();
      });
    }
    if (first_key < common_.first) [[unlikely]] {
      const auto first = Limits::of([&](int slot) { return visible(job, slot).first - lane_key; });
      tile::for_each_in_rows(scores, [&](float& score, int slot, int distance) {
        if (distance < first[slot]) score = tile::minus_infinity();
      });
    }
    return softmax.weigh(scores, is_plain ? rule_.factor : 1);
  }

  tile::OnlineSoftmax<Scores> softmax;

 private:
  using Limits = tile::PerRow<Scores, int>;

  AICF_DEVICE Row row_in(const Job& job, int slot) const {
    // Only rare steps ask. This keeps the compiler from preparing their answers in the main loop.
    int first_row = first_row_;
    asm volatile("" : "+r"(first_row));
    return jobs_.row(job, band_, first_row + tile::row_in_slot<Scores>(slot));
  }
  AICF_DEVICE Keys visible(const Job& job, int slot) const {
    const Row row = row_in(job, slot);
    const Keys keys = jobs_.visible(job, row.query);
    if (TakenMasks != Masks::kBool) return keys;
    return overlap(keys, rule_.spans.of(job.batch, row.head, row.query).keys);
  }

  AICF_DEVICE float sink_of(int head) const {
    const sdk::Heads& sinks = jobs_.call.sinks;
    const int64_t at = head * sinks.element_stride;
    return sinks.dtype == AICF_F32 ? static_cast<const float*>(sinks.data)[at]
                                   : tile::load_element(static_cast<const T*>(sinks.data) + at);
  }

  AICF_DEVICE void adjust(Scores& scores, const Job& job, int lane_key) const {
    if (rule_.is_capped) {
      tile::for_each_in_rows(
          scores, [&](float& score, int, int) { score = quick_tanh(score * rule_.before_cap); });
    }
    tile::for_each_in_rows(scores, [&](float& score, int, int) { score *= rule_.factor; });
    if (TakenMasks != Masks::kBool || has_holes_) apply_any_mask(scores, job, lane_key);
  }

  AICF_DEVICE void apply_any_mask(Scores& scores, const Job& job, int lane_key) const {
    const auto is = [&](AicfDtype dtype) {
      return takes(TakenMasks, dtype) && jobs_.call.mask.dtype == dtype;
    };
    if (is(AICF_BOOL)) {
      apply_mask<uint8_t>(scores, job, lane_key, [](float score, uint8_t is_seen) {
        return is_seen != 0 ? score : tile::minus_infinity();
      });
    } else if (is(AICF_F32)) {
      apply_mask<float>(scores, job, lane_key,
                        [](float score, float added) { return fmaf(added, tile::kLog2E, score); });
    } else if (is(AICF_F16) || is(AICF_BF16)) {
      apply_mask<uint16_t>(scores, job, lane_key, [](float score, uint16_t added) {
        return fmaf(tile::Format<T>::widen(added), tile::kLog2E, score);
      });
    }
  }

  template <class Element, class Apply>
  AICF_DEVICE void apply_mask(Scores& scores, const Job& job, int lane_key, Apply apply) const {
    const sdk::Heads& mask = jobs_.call.mask;
    constexpr bool kIsDense = TakenMasks != Masks::kAny;
    const int stride = kIsDense ? 1 : static_cast<int>(mask.element_stride);
    const int left = static_cast<int>(jobs_.call.keys) - lane_key;
#pragma unroll
    for (int chosen = 0; chosen < tile::kSlots<Scores>; ++chosen) {
      const Row row = row_in(job, chosen);
      const Element* first = static_cast<const Element*>(mask.data) +
                             mask.offset(job.batch, row.head, row.query) +
                             int64_t{lane_key} * stride;
      if constexpr (kIsDense) {
        const int ahead =
            Scores::kColumns + tile::first_column_of_lane() * (Scores::kColumns / 8 - 1);
        if (ahead < left) asm volatile("prefetch.global.L1 [%0];" ::"l"(first + ahead));
        const bool has_pairs = reinterpret_cast<uintptr_t>(first) % (2 * sizeof(Element)) == 0 &&
                               left + tile::first_column_of_lane() >= Scores::kColumns;
        if (__all_sync(~0U, has_pairs)) {
          apply_in_pairs(scores, chosen, first, apply);
          continue;
        }
      }
      tile::for_each_in_rows(scores, [&](float& score, int slot, int distance) {
        if (slot != chosen) return;
        if constexpr (kIsDense) {
          score = apply(score, distance < left ? first[distance] : Element{});
        } else {
          score = apply(score, first[int64_t{min(distance, left - 1)} * stride]);
        }
      });
    }
  }

  /// Each load of a warp touches eight rows, whatever its width, and that bounds the kernel.
  template <class Element, class Apply>
  static AICF_DEVICE void apply_in_pairs(Scores& scores, int chosen, const Element* first,
                                         Apply apply) {
    struct alignas(2 * sizeof(Element)) Pair {
      Element values[2];
    } pair;
    tile::for_each_in_rows(scores, [&](float& score, int slot, int distance) {
      if (slot != chosen) return;
      if (distance % 2 == 0) pair = *reinterpret_cast<const Pair*>(first + distance);
      score = apply(score, pair.values[distance % 2]);
    });
  }

  const Jobs& jobs_;
  const ScoreRule& rule_;
  int band_;
  int first_row_;
  Keys common_{};
  bool has_holes_ = false;
};

/// Where a row of q or of the output lies, or null if it does not exist.
template <class T>
AICF_DEVICE T* address_of(const sdk::Heads& tensor, const Job& job, const Row& row) {
  T* address = static_cast<T*>(tensor.data) + tensor.offset(job.batch, row.head, row.query);
  return row.exists ? address : nullptr;
}

}  // namespace aicf::attention
