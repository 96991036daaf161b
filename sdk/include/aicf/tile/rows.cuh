// The rows of an Accumulator or a WarpAccumulator. Four neighbouring lanes, a *quad*, share each
// row. A thread has a part in two rows of every block of its layout, and numbers them as *slots*.
#pragma once

#include <aicf/tile/layout.hpp>

namespace aicf::tile {

template <class Accumulator>
constexpr int kSlots = 4 * Accumulator::kValues / Accumulator::kColumns;

/// One value for each of this thread's rows.
template <class Accumulator, class T = float>
struct PerRow {
  T values[kSlots<Accumulator>];

  /// From `function(slot)`.
  template <class Function>
  static AICF_DEVICE PerRow of(Function&& function) {
    PerRow result;
#pragma unroll
    for (int slot = 0; slot < kSlots<Accumulator>; ++slot) result.values[slot] = function(slot);
    return result;
  }

  AICF_DEVICE T& operator[](int slot) { return values[slot]; }
  AICF_DEVICE const T& operator[](int slot) const { return values[slot]; }
};

/// The row in a slot, from the accumulator's own first.
template <class Accumulator>
AICF_DEVICE int row_in_slot(int slot) {
  constexpr AccumulatorLayout kLayout = Accumulator::layout();
  return kLayout
      .position(threadIdx.x % kLayout.threads(), slot / 2 * (kLayout.columns / 2) + slot % 2 * 2)
      .row;
}

/// This thread's first column in each of its rows.
AICF_DEVICE int first_column_of_lane() { return threadIdx.x % 4 * 2; }

/// Calls `visit(value, slot, distance)` on this thread's values, by reference. `distance` is from
/// `first_column_of_lane()`, and is a constant, so a comparison with it needs no arithmetic.
template <class Accumulator, class Visitor>
AICF_DEVICE void for_each_in_rows(Accumulator& c, Visitor&& visit) {
#pragma unroll
  for (int i = 0; i < Accumulator::kValues; ++i) {
    visit(c.values[i], i / (Accumulator::kColumns / 2) * 2 + i / 2 % 2,
          Accumulator::layout().position(0, i).column);
  }
}

/// Merges the values of a quad. All four lanes get the same bits if `merge` commutes.
template <class Merge>
AICF_DEVICE float fold_quad(float value, Merge&& merge) {
  value = merge(value, __shfl_xor_sync(~0U, value, 1));
  return merge(value, __shfl_xor_sync(~0U, value, 2));
}

/// Merges this thread's own values in each row, in two chains so that their latencies overlap.
template <class Accumulator, class Merge>
AICF_DEVICE PerRow<Accumulator> fold_own(const Accumulator& c, Merge&& merge) {
  PerRow<Accumulator> chains[2];
  for_each_in_rows(c, [&](float value, int slot, int distance) {
    float& chain = chains[distance % 2][slot];
    chain = distance < 2 ? value : merge(chain, value);
  });
  return PerRow<Accumulator>::of([&](int slot) { return merge(chains[0][slot], chains[1][slot]); });
}

template <class Accumulator, class Merge>
AICF_DEVICE PerRow<Accumulator> fold_rows(const Accumulator& c, Merge&& merge) {
  const PerRow<Accumulator> own = fold_own(c, merge);
  return PerRow<Accumulator>::of([&](int slot) { return fold_quad(own[slot], merge); });
}

/// It passes over NaN, as fmaxf does.
template <class Accumulator>
AICF_DEVICE PerRow<Accumulator> row_maxima(const Accumulator& c) {
  return fold_rows(c, [](float a, float b) { return fmaxf(a, b); });
}

template <class Accumulator>
AICF_DEVICE PerRow<Accumulator> row_sums(const Accumulator& c) {
  return fold_rows(c, [](float a, float b) { return a + b; });
}

/// `factors` may be those of another accumulator with the same rows.
template <class Accumulator, class Other>
AICF_DEVICE void scale_rows(Accumulator& c, const PerRow<Other>& factors) {
  static_assert(kSlots<Accumulator> == kSlots<Other>, "the factors are for other rows");
  for_each_in_rows(c, [&](float& value, int slot, int) { value *= factors[slot]; });
}

/// The same, but quicker where most factors are exactly 1.
template <class Accumulator, class Other>
AICF_DEVICE void rescale_rows(Accumulator& c, const PerRow<Other>& factors) {
#pragma unroll
  for (int chosen = 0; chosen < kSlots<Accumulator>; ++chosen) {
    if (__all_sync(~0U, factors[chosen] == 1)) continue;
    for_each_in_rows(c, [&](float& value, int slot, int) {
      if (slot == chosen) value *= factors[slot];
    });
  }
}

}  // namespace aicf::tile
