// The wgmma kernel's producers. Their warps fill stages in turn, so that the scales of four stages
// are on their way at once, in whatever layout and dtype they have.
#pragma once

#include "wgmma_stages.cuh"

namespace aicf::quantized {

template <class T, Form F>
class Producer {
 public:
  using Contents = Stage<T, F>;

  AICF_DEVICE Producer(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : arguments_(arguments), place_(arguments, stages, barriers, warp()) {}

  AICF_DEVICE void run(const RunStart* table) {
    const int first = tile::rank_in_cluster() * arguments_.steps;
    int step = first + warp();
    for (int index = tile::cluster_index(); index < arguments_.jobs.count(table);
         index += tile::cluster_count()) {
      job_ = arguments_.jobs.at(index, table);
      if (!arguments_.jobs.has_weights(job_)) continue;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scale_rows_[i] = arguments_.scales.row(
            job_.expert, arguments_.epilogue.columns.weight_row(job_.first_column,
                                                                4 * tile::lane_index() + i, kUnit));
      }
#pragma unroll 1
      for (; step < first + arguments_.steps; step += kProducerWarps) {
        if constexpr (F == Form::kHalf) start_loading(step);
        if constexpr (F == Form::kU4 || F == Form::kFp8) load_with_weight_scales(step);
        if constexpr (F == Form::kBothFp8) load_with_row_scales(step);
        __syncwarp();
        place_.barriers().full.arrive(tile::lane_index() == 0);
        place_.advance(kProducerWarps);
      }
      step -= arguments_.steps;
    }
  }

 private:
  /// How many steps ahead scales are brought to L2.
  static constexpr int kAhead = 3 * kProducerWarps;

  static AICF_DEVICE int warp() { return tile::warp_index() % kProducerWarps; }
  AICF_DEVICE int group_at(int step, int column = 0) const {
    return arguments_.scales.group_of(step * Contents::kDepth + column);
  }

  AICF_DEVICE void start_loading(int step) const {
    place_.wait_until_empty();
    if (!tile::elect_one_lane()) return;
    Contents& stage = place_.stage();
    tile::Barrier& full = place_.barriers().full;
    const int boxes = tile::quotient(job_.rows + arguments_.box_rows - 1, arguments_.box_rows);
    full.arrive_and_expect(sizeof stage.weights + boxes * arguments_.a.bytes);
    const int along = step * Contents::kDepth;
#pragma unroll
    for (int unit = 0; unit < kConsumers; ++unit) {
      const int row = job_.first_column + unit * (arguments_.jobs.block_columns / kConsumers);
      if constexpr (F == Form::kU4) {
        arguments_.weights.load(stage.weights[unit], {job_.expert, 0, row / 16, 4 * step, 0}, full);
      } else {
        arguments_.weights.load(stage.weights[unit], {job_.expert, 0, row, 0, along}, full);
      }
    }
#pragma unroll 1
    for (int row = 0; row < job_.rows; row += arguments_.box_rows) {
      arguments_.a.load(stage.rows, {job_.first_row + row, along}, full, row);
    }
  }

  AICF_DEVICE uint32_t word_of(Scales::Raw raw) const {
    const float scale = arguments_.scales.scale_of(raw);
    if constexpr (F == Form::kFp8) return __float_as_uint(scale);
    return tile::Format<T>::pack({0, scale}) | kCodeBase<T> | raw.zero;
  }

  /// Each lane brings those of four weight rows.
  AICF_DEVICE void load_with_weight_scales(int step) const {
    const Scales& scales = arguments_.scales;
    const int groups[] = {group_at(step), group_at(step, 32)};
    const bool has_two = groups[1] != groups[0];
    Scales::Raw raw[2][4] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half == 1 && !has_two) break;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        raw[half][i] = scales.template load<F>(scale_rows_[i], groups[half]);
      }
    }
    start_loading(step);
    scales.prefetch(scale_rows_[0], group_at(step + kAhead, tile::lane_index() % 2 * 32));
    uint32_t words[2][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[1][i] = words[0][i] = word_of(raw[0][i]);
    if (has_two) {
#pragma unroll
      for (int i = 0; i < 4; ++i) words[1][i] = word_of(raw[1][i]);
    }
    uint4* target = reinterpret_cast<uint4*>(place_.stage().scales) + 2 * tile::lane_index();
    target[0] = {words[0][0], words[1][0], words[0][1], words[1][1]};
    target[1] = {words[0][2], words[1][2], words[0][3], words[1][3]};
  }

  /// All of a job's weights share one scale in a step, so each row of a gets the product of the
  /// two.
  AICF_DEVICE void load_with_row_scales(int step) const {
    constexpr int kEach = WgmmaShape::kMostRows / tile::kWarpSize;
    const int group = group_at(step);
    const Scales::Raw raw = arguments_.scales.template load<F>(scale_rows_[0], group);
    float own[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int row = i * tile::kWarpSize + tile::lane_index();
      own[i] = row < job_.rows ? *arguments_.a_scales.floats(job_.first_row + row, group) : 0;
    }
    start_loading(step);
    const int spread = min(static_cast<int>(tile::lane_index()) * kEach, job_.rows - 1);
    tile::prefetch(arguments_.a_scales.floats(job_.first_row + spread, group_at(step + kAhead)));
    const float scale = arguments_.scales.scale_of(raw);
    uint32_t* target = place_.stage().scales + tile::lane_index();
#pragma unroll
    for (int i = 0; i < kEach; ++i) target[i * tile::kWarpSize] = __float_as_uint(own[i] * scale);
  }

  const WgmmaArguments& arguments_;
  StagePlace<Contents> place_;
  Job job_;
  Scales::Row scale_rows_[4];
};

}  // namespace aicf::quantized
