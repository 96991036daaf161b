// From a unit's sums to the output. A thread has one unit of a batch, one
// row, and one column of each strip. It asks for all else that it needs before they are multiplied.
#pragma once

#include <aicf/tile/threads.cuh>

#include "epilogue.cuh"
#include "units.hpp"

namespace aicf::quantized {

struct UnitOutputs {
  explicit UnitOutputs(const Problem& problem)
      : out(tile::global_matrix(problem.out)),
        c(tile::global_matrix(problem.c)),
        activation(problem.activation),
        heads(problem.heads) {
    for (int part = 0; part < kMostParts; ++part) biases[part] = problem.part(part).bias.data;
  }

  tile::GlobalMatrix out, c;
  const void* biases[kMostParts];
  AicfActivation activation;
  sdk::decode::Heads heads;
};

/// A warp leaves its sums of a strip and 8 rows, as mma.sync holds them, in [row][warp][column].
template <int Warps>
AICF_DEVICE void leave_sums(const float (&sums)[4], float* target, int first_row, int rows) {
  const int lane = tile::lane_index();
  target += threadIdx.x / tile::kWarpSize * Units::kRows + lane / 4;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = first_row + lane % 4 * 2 + i % 2;
    if (row < rows) target[row * sums_pitch(Warps) + i / 2 * 8] = sums[i];
  }
}

template <class T>
class UnitEpilogue {
 public:
  AICF_DEVICE UnitEpilogue(const UnitOutputs& outputs, const Units& units, int rows,
                           unsigned thread)
      : outputs_(outputs),
        units_(units),
        in_batch_(tile::quotient(thread / Units::kRows, rows)),
        row_(thread / Units::kRows - in_batch_ * rows) {}

  AICF_DEVICE void begin(int first_unit, int end_unit) {
    const int unit = first_unit + in_batch_;
    strip_ = units_.strip(unit, 0);
    column_ = units_.column_of(unit) + in_strip();
    has_result_ = unit < end_unit && column_ < outputs_.out.columns;
    if (!has_result_) return;
    const auto* bias = static_cast<const Bits*>(outputs_.biases[strip_.part]);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (i == 1 && !has_second()) break;
      biases_[i] = bias != nullptr ? bias[strip_.row + in_strip() + i * units_.apart] : Bits{};
      if (outputs_.c.data == nullptr) continue;
      addends_[i] = *outputs_.c.address<Bits>({row_, column_ + i * units_.apart});
    }
    if (units_.head_size == 0) return;
    const sdk::decode::Heads& heads = outputs_.heads;
    const int64_t position = heads.positions.at(row_);
    slot_ = strip_.part == kQueries ? 0 : heads.slot_of(row_);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      cos_[i] = *element<Bits>(heads.cos, heads.table_row(position), in_head() + i * units_.apart);
      sin_[i] = *element<Bits>(heads.sin, heads.table_row(position), in_head() + i * units_.apart);
    }
  }

  /// `sums` is [unit][strip][row][warp][column].
  template <int Warps>
  AICF_DEVICE void finish(const float* sums, int rows) const {
    if (!has_result_) return;
    float values[2] = {};
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      if (strip == units_.strips) break;
      const float* own =
          sums + ((in_batch_ * units_.strips + strip) * rows + row_) * sums_pitch(Warps);
#pragma unroll
      for (int warp = 0; warp < Warps; ++warp) {
        values[strip] += own[warp * Units::kRows + in_strip()];
      }
      values[strip] += widen(biases_[strip]);
    }
    if (units_.head_size != 0) return store_head(values);
    float activated[] = {values[0] + widen(addends_[0]), values[1] + widen(addends_[1])};
    activate(outputs_.activation, activated);
    tile::store_element(outputs_.out.address<T>({row_, column_}),
                        units_.is_gated ? activated[0] * values[1] : activated[0]);
    if (has_second())
      tile::store_element(outputs_.out.address<T>({row_, column_ + units_.apart}), activated[1]);
  }

 private:
  using Bits = tile::Bits<T>;
  static constexpr int kQueries = 0;  // the parts
  static constexpr int kValues = 2;

  static AICF_DEVICE int in_strip() { return threadIdx.x % Units::kRows; }
  static AICF_DEVICE float widen(Bits bits) { return tile::Format<T>::widen(bits); }
  AICF_DEVICE bool has_second() const {
    return units_.apart != 0 && column_ + units_.apart < outputs_.out.columns;
  }
  AICF_DEVICE int head() const { return tile::quotient(strip_.row, units_.head_size); }
  AICF_DEVICE int in_head() const { return strip_.row - head() * units_.head_size + in_strip(); }

  template <class Element>
  static AICF_DEVICE const Element* element(const sdk::Matrix& matrix, int64_t row, int column) {
    return static_cast<const Element*>(matrix.data) + row * matrix.row_stride +
           column * matrix.column_stride;
  }

  AICF_DEVICE void store_head(const float (&values)[2]) const {
    if (slot_ < 0) return;
    const sdk::decode::Heads& heads = outputs_.heads;
    const sdk::decode::Cache& cache = strip_.part == kQueries  ? heads.q_out
                                      : strip_.part == kValues ? heads.v_cache
                                                               : heads.k_cache;
    T* target = cache.at<T>(row_, head(), slot_) + in_head() * cache.stride;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float partner = i == 0 ? -values[1] : values[0];
      tile::store_element(target + i * units_.apart * cache.stride,
                          strip_.part == kValues
                              ? values[i]
                              : values[i] * widen(cos_[i]) + partner * widen(sin_[i]));
    }
  }

  const UnitOutputs& outputs_;
  const Units& units_;
  int in_batch_;
  int row_;
  bool has_result_ = false;
  int64_t slot_ = 0;
  Strip strip_{};
  int column_ = 0;
  Bits biases_[2] = {}, addends_[2] = {}, cos_[2] = {}, sin_[2] = {};
};

}  // namespace aicf::quantized
