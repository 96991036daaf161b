// A row's softmax over only some of its keys, and how such parts merge. They always merge in one
// order, and a part without keys changes no bit.
#pragma once

#include "scoring.cuh"

namespace aicf::attention {

/// Four columns of a row.
struct Partial {
  float4 sums = {};
  float maximum = tile::minus_infinity();
  float total = 0;
};

/// Merges `load(0)` to `load(count - 1)`. There are at most `Most`, whose loads are all in flight
/// together.
template <int Most, class Load>
AICF_DEVICE Partial merge_parts(int count, Load&& load) {
  Partial parts[Most];
  Partial whole;
#pragma unroll
  for (int i = 0; i < Most; ++i) {
    parts[i] = load(min(i, count - 1));
    whole.maximum = fmaxf(whole.maximum, parts[i].maximum);
  }
  const float center = tile::center_for(whole.maximum);
#pragma unroll
  for (int i = 0; i < Most; ++i) {
    const float weight = tile::power_of_two(parts[i].maximum - center);
    const auto [a, b, c, d] = parts[i].sums;
    if (i >= count) continue;
    whole.sums = {fmaf(a, weight, whole.sums.x), fmaf(b, weight, whole.sums.y),
                  fmaf(c, weight, whole.sums.z), fmaf(d, weight, whole.sums.w)};
    whole.total = fmaf(parts[i].total, weight, whole.total);
  }
  return whole;
}

/// A row's part in shared memory or in the workspace. Its size keeps rows in different banks.
template <int D>
struct alignas(16) PartialRow {
  float sums[D];
  float maximum, total;
  float unused[6];

  AICF_DEVICE Partial get(int column) const {
    return {*reinterpret_cast<const float4*>(sums + column), maximum, total};
  }

  /// From the same place in the shared memory of the cluster's block `rank`.
  AICF_DEVICE Partial get_from_block(int column, int rank) const {
    const float4 tail = tile::load_from_block(&maximum, rank);
    return {tile::load_from_block(sums + column, rank), tail.x, tail.y};
  }

  AICF_DEVICE void put(int column, const Partial& part) {
    *reinterpret_cast<float4*>(sums + column) = part.sums;
    if (column == 0) *reinterpret_cast<float4*>(&maximum) = {part.maximum, part.total, 0, 0};
  }
};

/// Writes the result from `column`, given all of a row's keys.
template <class T>
AICF_DEVICE void finish(const sdk::Attention& call, T* row, int column, const Partial& whole,
                        bool is_aligned) {
  const float factor = tile::inverse_of_total(whole.total);
  const auto [a, b, c, d] = whole.sums;
  const float values[] = {a * factor, b * factor, c * factor, d * factor};
  if (is_aligned) {
    *reinterpret_cast<uint2*>(row + column) = {tile::Format<T>::pack({values[0], values[1]}),
                                               tile::Format<T>::pack({values[2], values[3]})};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i >= call.dv) break;
    tile::store_element(row + (column + i) * call.out.element_stride, values[i]);
  }
}

}  // namespace aicf::attention
