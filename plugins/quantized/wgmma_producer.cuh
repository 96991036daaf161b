// The wgmma kernel's producers. Their warps fill stages in turn, so that the scales of four stages
// are on their way at once, in whatever layout and dtype they have. Each stage belongs to one warp.
#pragma once

#include "copies.cuh"
#include "job_queue.cuh"

namespace aicf::quantized {

template <class T, Form F>
class Producer {
 public:
  using Contents = Stage<T, F>;

  AICF_DEVICE Producer(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : arguments_(arguments), place_(arguments, stages, barriers, warp()) {}

  AICF_DEVICE void run(const RunStart* table) {
    const int first = arguments_.is_paired ? 0 : tile::rank_in_cluster() * arguments_.steps;
    int step = first + warp();
    for_each_job(arguments_, table, [&](const Job& job) {
      if (!arguments_.jobs.has_weights(job)) return;
      begin(job);
      if constexpr (F != Form::kHalf) {
        arguments_.scales.prefetch(scale_rows_[0],
                                   group_at(step + (F == Form::kBothFp8 ? tile::lane_index() : 0)));
      }
      tile::wait_for_earlier_kernels();
#pragma unroll 1
      while (step < first + arguments_.steps) {
        if constexpr (F == Form::kHalf) start_loading(step);
        if constexpr (F == Form::kU4 || F == Form::kFp8) load_with_weight_scales(step);
        if constexpr (F == Form::kBothFp8) load_with_row_scales(step);
        if constexpr (F != Form::kHalf) place_.barriers().full.arrive();
        const int distance = place_.distance_to_next_own();
        place_.advance(distance);
        step += distance;
      }
      step -= arguments_.steps;
    });
    if constexpr (F == Form::kBothFp8) finish_copies();
  }

 private:
  /// How many steps ahead scales are brought to L2.
  static constexpr int kAhead = 3 * kProducerWarps;

  static AICF_DEVICE int warp() { return tile::warp_index() % kProducerWarps; }
  AICF_DEVICE int group_at(int step, int column = 0) const {
    return arguments_.scales.group_of(step * Contents::kDepth + column);
  }

  AICF_DEVICE void begin(const Job& job) {
    job_ = job;
    bytes_ = arguments_.weight_bytes +
             tile::quotient(job.rows + arguments_.box_rows - 1, arguments_.box_rows) *
                 arguments_.a.bytes;
    if constexpr (F == Form::kBothFp8) {
      scale_rows_[0] = arguments_.scales.row(
          job.expert, min(job.first_column, arguments_.epilogue.columns.n - 1));
      end_of_blocks_ = 0;
      scale_rows_[1] = arguments_.a_scales.row(0, job.first_row + tile::lane_index());
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scale_rows_[i] = arguments_.scales.row(
            job.expert, arguments_.epilogue.columns.weight_row(job.first_column,
                                                               4 * tile::lane_index() + i, kUnit));
      }
    }
  }

  AICF_DEVICE void start_loading(int step) const {
    place_.wait_until_empty();
    if (!tile::elect_one_lane()) return;
    Contents& stage = place_.stage();
    tile::Barrier& full = place_.barriers().full;
    full.arrive_and_expect(bytes_);
    const int along = step * Contents::kDepth;
#pragma unroll
    for (int box = 0; box < WgmmaShape::weight_boxes(F); ++box) {
      const int row = job_.first_column + box * (arguments_.own_columns / kConsumers);
      if constexpr (F == Form::kU4) {
        arguments_.weights.load(stage.weights[box], {job_.expert, 0, row / 16, 4 * step, 0}, full);
      } else {
        arguments_.weights.load(stage.weights[box], {job_.expert, 0, row, 0, along}, full);
      }
    }
    arguments_.is_paired ? load_rows<2>(along) : load_rows<1>(along);
  }

  /// The sharers take boxes in turn.
  template <int Sharers>
  AICF_DEVICE void load_rows(int along) const {
    const int first = Sharers > 1 ? tile::rank_in_cluster() * arguments_.box_rows : 0;
#pragma unroll 1
    for (int row = first; row < job_.rows; row += Sharers * arguments_.box_rows) {
      arguments_.a.template load<tile::Reuse::kNormal, Sharers>(place_.stage().rows(arguments_),
                                                                {job_.first_row + row, along},
                                                                place_.barriers().full, row);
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

  /// All of a job's weights share one scale in a step, and each lane fetches that of one of the
  /// next 32 steps. The rows' scales are f32, and are copied as they are.
  AICF_DEVICE void load_with_row_scales(int step) {
    const int lane = tile::lane_index();
    if (step >= end_of_blocks_) {
      block_scale_ = arguments_.scales.template load<F>(scale_rows_[0], group_at(step + lane));
      end_of_blocks_ = step + tile::kWarpSize;
    }
    start_loading(step);
    const char* source = scale_rows_[1].scale_at(group_at(step));
    const int64_t apart = arguments_.a_scales.bytes_between_rows() * tile::kWarpSize;
    uint32_t* target = place_.stage().scales + lane;
#pragma unroll
    for (int row = 0; row < WgmmaShape::kMostRows; row += tile::kWarpSize, source += apart) {
      if (row == 128 && job_.rows <= row) break;
      if (row + lane < job_.rows) tile::copy_piece_async<4>(target + row, source, true);
    }
    arrive_after_copies(place_.barriers().full);
    if (step + tile::kWarpSize == end_of_blocks_ + lane) {
      place_.barriers().block_scale = arguments_.scales.scale_of(block_scale_);
    }
  }

  const WgmmaArguments& arguments_;
  StagePlace<Contents> place_;
  Job job_;
  uint32_t bytes_;  // that TMA brings in each of its steps
  Scales::Row scale_rows_[4];
  Scales::Raw block_scale_;
  int end_of_blocks_;  // the step after those whose scales the lanes hold
};

}  // namespace aicf::quantized
