// A softmax over rows whose scores come a tile at a time, as in FlashAttention. It works in base 2.
#pragma once

#include <aicf/tile/rows.cuh>

namespace aicf::tile {

constexpr float kLog2E = 1.4426950408889634F;

AICF_DEVICE float minus_infinity() { return __uint_as_float(0xFF800000U); }

/// One instruction. Results below the normal range are zero.
AICF_DEVICE float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// What weights are taken relative to. While every score is -inf, that keeps them at 0, not NaN.
AICF_DEVICE float center_for(float maximum) { return maximum == minus_infinity() ? 0 : maximum; }

/// The factor that finishes a row with this total weight. A row without any becomes zero.
AICF_DEVICE float inverse_of_total(float total) { return total == 0 ? 0 : __fdividef(1, total); }

/// `Scores` is an Accumulator or a WarpAccumulator. A NaN among a row's scores makes its total NaN.
template <class Scores>
class OnlineSoftmax {
 public:
  using Rows = PerRow<Scores>;

  AICF_DEVICE OnlineSoftmax()
      : maxima_(Rows::of([](int) { return minus_infinity(); })),
        own_totals_(Rows::of([](int) { return 0.0F; })) {}

  /// Gives a row one score before all others, which takes weight and has no value.
  AICF_DEVICE void start_with(int slot, float score) {
    maxima_[slot] = score;
    own_totals_[slot] = 0.25F;
  }

  /// Replaces each score by its weight, 2^(score × scale − the row's maximum so far). `scale` must
  /// be above 0. Returns the factors that bring sums of earlier weights to the new maxima.
  AICF_DEVICE Rows weigh(Scores& scores, float scale) {
    const Rows highest = row_maxima(scores);
    Rows centers;
    const Rows kept = Rows::of([&](int slot) {
      const float before = maxima_[slot];
      maxima_[slot] = fmaxf(before, highest[slot] * scale);
      centers[slot] = center_for(maxima_[slot]);
      return power_of_two(before - centers[slot]);
    });
    for_each_in_rows(scores, [&](float& value, int slot, int) {
      value = power_of_two(fmaf(value, scale, -centers[slot]));
    });
    const Rows sums = fold_own(scores, [](float a, float b) { return a + b; });
    own_totals_ =
        Rows::of([&](int slot) { return fmaf(own_totals_[slot], kept[slot], sums[slot]); });
    return kept;
  }

  AICF_DEVICE const Rows& maxima() const { return maxima_; }

  AICF_DEVICE Rows totals() const {
    return Rows::of([&](int slot) {
      return fold_quad(own_totals_[slot], [](float a, float b) { return a + b; });
    });
  }

  /// The factors that turn the weighted sums into the result.
  AICF_DEVICE Rows inverse_totals() const {
    const Rows sums = totals();
    return Rows::of([&](int slot) { return inverse_of_total(sums[slot]); });
  }

 private:
  Rows maxima_;
  Rows own_totals_;  // a quad adds them up only at the end
};

}  // namespace aicf::tile
