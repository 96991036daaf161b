// One warp's walk along K in the mma.sync kernel. Codes meet the rows exactly, and each group's sum
// is scaled in f32, which takes fewer instructions than scaling the weights.
#pragma once

#include "mma_weights.cuh"
#include "partial_sums.cuh"
#include "team.cuh"

namespace aicf::quantized {

struct MmaArguments {
  MmaShape shape;
  Jobs jobs;
  WeightLines weights;
  Scales scales[kMostParts];
  const char* a;
  int64_t a_stride;    // in bytes
  int rows_at_once;    // that the warps of one share of K load in a turn
  int64_t turn_bytes;  // from one turn's rows to the next
  int k;
  int steps;  // of each warp, at most
  int stage_bytes;
  int kept_rows;  // that a stage has room for
  int front_bytes;
  int early_bytes;   // of each line, which are prefetched before the last kernel has ended
  bool is_constant;  // no earlier kernel writes the weight
  Epilogue epilogue;
};

/// `Groups` is how many scales a row needs in a step, and a tile has 8 × `Octets` rows of a.
template <class T, Form F, int Groups, int Octets>
class Walk {
 public:
  using Weights = WarpWeights<T, F>;
  static constexpr int kDepth = MmaShape::depth(F);
  static constexpr int kStages = MmaShape::stages(F);
  static constexpr int kPitch = MmaShape::pitch(F);
  static constexpr int kUnit = MmaShape::kWarpRows;
  static constexpr int kInlineRows = 2;       // of those that a lane helps to load
  static constexpr int kChunks = kDepth / 8;  // of 16 bytes, in a step of a row

  AICF_DEVICE Walk(const MmaArguments& arguments, const Job& job, int split, char* memory)
      : arguments_(arguments),
        shape_(arguments.shape),
        job_(job),
        k_warp_(tile::uniform(tile::quotient(threadIdx.x / tile::kWarpSize, shape_.row_warps))),
        row_warp_(tile::warp_index() - k_warp_ * shape_.row_warps),
        first_step_(split * arguments.steps * shape_.k_warps + k_warp_),
        end_(min(arguments.k, (split + 1) * arguments.steps * shape_.k_warps * kDepth)),
        loaded_(first_step_ * kDepth),
        scales_(own_scales()),
        weights_(arguments.weights, job.expert, {weight_row(0), weight_row(16)},
                 {present_from(0), present_from(16)}, first_step_),
        reader_(memory + tile::warp_index() * MmaShape::warp_bytes(F)) {
    const char* rows =
        memory + shape_.warps() * MmaShape::warp_bytes(F) + k_warp_ * arguments.kept_rows * kPitch;
#pragma unroll
    for (int octet = 0; octet < Octets; ++octet) {
      own_rows_[octet] = kept(rows + offset_in_rows<F>(8 * octet, job.rows, kPitch));
    }
    const int first_row = (row_warp_ * tile::kWarpSize + tile::lane_index()) / kChunks;
    rows_left_ = job.rows - first_row;
    row_target_ = kept(rows + first_row * kPitch + 2 * chunk());
    row_source_ =
        arguments.a + (job.first_row + first_row) * arguments.a_stride + 2 * (loaded_ + chunk());
  }

  /// Starts the scales and the first weights on their way. It needs no wait for earlier kernels.
  AICF_DEVICE void begin() {
    if (arguments_.is_constant) start_first_weights();
    const int64_t along = int64_t{first_step_} * Weights::kStepBytes;
    const int64_t bytes = min(arguments_.weights.bytes - along, int64_t{arguments_.early_bytes});
    const unsigned lane = tile::lane_index();
    if (k_warp_ == 0 && lane % Weights::kLineRows == 0 && bytes > 0) {
      tile::prefetch(
          arguments_.weights.at<Weights::kLineRows>(job_.expert, weight_row(lane)) + along, bytes);
    }
    if constexpr (F != Form::kHalf) {
      // In the best layout a strip's scales lie together, so its 16 lanes take different groups.
#pragma unroll 1
      for (int column = loaded_ + lane % 16 / Groups * stride() + lane % Groups * (kDepth / Groups);
           column < end_; column += 16 / Groups * stride()) {
        arguments_.scales[0].prefetch(scales_, arguments_.scales[0].group_of(column));
      }
    }
  }

  /// A *team* is the warps that share columns, and so rows of a. Teams keep their own pace: in
  /// step, all would load at the same time, and then all multiply.
  AICF_DEVICE void run(tile::Barrier* teams) {
    int column = loaded_;
    int free = 0;  // this and the next are offsets of stages
    int full = 0;
    Scales::Raw raw[Groups];
    load_scales(column, raw);
    if (!arguments_.is_constant) start_first_weights();
#pragma unroll 1
    for (int i = 0; i < kStages - 1; ++i, free += arguments_.stage_bytes) {
      end_step(free, 0);
    }
    // Without a branch in its way, the compiler spreads the loads among the products.
#pragma unroll 1
    for (; column < end_; column += stride()) {
      tile::wait_for_own_copies<kStages - 2>();
      shape_.row_warps == 1 ? __syncwarp() : meet_at(teams[k_warp_]);
      uint32_t scales[Groups];
#pragma unroll
      for (int group = 0; group < Groups; ++group) scales[group] = in_one_word(raw[group]);
      load_scales(column + stride(), raw);
      weights_.start_loading(reader_, free, end_ - loaded_, shape_.k_warps);
#pragma unroll
      for (int turn = 0; turn < kInlineRows; ++turn) start_row(free, turn);
      F == Form::kHalf ? add_group(full, 0, {}, sums_) : multiply(full, scales);
      end_step(free, kInlineRows);
      free = full;
      full = full == (kStages - 1) * arguments_.stage_bytes ? 0 : full + arguments_.stage_bytes;
    }
  }

  AICF_DEVICE void store_sums(const PartialSums& sums) const {
    const int lane = tile::lane_index();
    float* target = sums.first + k_warp_ * sums.part_size + row_warp_ * kUnit + lane / 4;
#pragma unroll
    for (int i = 0; i < 8 * Octets; ++i) {
      const int row = i / 8 * 8 + lane % 4 * 2 + i % 2;
      const int strip = i / 4 % 2;
      if (row >= job_.rows) continue;
      target[row * sums.pitch + 16 * strip + i / 2 % 2 * 8] = sums_[strip][i / 8][i % 4];
    }
  }

 private:
  AICF_DEVICE int weight_row(int row) const {
    return arguments_.epilogue.columns.weight_row(job_.first_column, row_warp_ * kUnit + row,
                                                  kUnit);
  }
  AICF_DEVICE Scales::Row own_scales() const {
    const int row = weight_row(tile::lane_index());
    const PartStarts& starts = arguments_.weights.starts;
    return arguments_.scales[starts.part_of(row)].row(job_.expert,
                                                      row - starts.of(starts.part_of(row)));
  }
  AICF_DEVICE int present_from(int row) const {
    const Columns& columns = arguments_.epilogue.columns;
    return columns.n - job_.first_column - columns.column_of(row_warp_ * kUnit + row, kUnit);
  }
  /// A block's warps take neighbouring steps, so that together they read long runs.
  AICF_DEVICE int stride() const { return shape_.k_warps * kDepth; }
  static AICF_DEVICE unsigned chunk() { return tile::lane_index() % kChunks * 8; }

  AICF_DEVICE void start_first_weights() {
#pragma unroll
    for (int i = 0; i < kStages - 1; ++i) {
      weights_.start_loading(reader_, i * arguments_.stage_bytes, end_ - loaded_ - i * stride(),
                             shape_.k_warps);
    }
  }

  AICF_DEVICE void start_row(int stage, int turn) const {
    const int below = turn * arguments_.rows_at_once;
    if (loaded_ < end_ && below < rows_left_) {
      tile::copy_piece_async<16>(row_target_ + below * kPitch + stage,
                                 row_source_ + turn * arguments_.turn_bytes,
                                 loaded_ + static_cast<int>(chunk()) < end_);
    }
  }

  /// Loads the rows from a turn on.
  AICF_DEVICE void end_step(int stage, int turn) {
#pragma unroll 1
    for (; turn * arguments_.rows_at_once < job_.rows; ++turn) start_row(stage, turn);
    tile::commit_copies();
    loaded_ += stride();
    row_source_ += 2U * stride();
  }

  /// Each lane loads those of one row.
  AICF_DEVICE void load_scales(int column, Scales::Raw (&raw)[Groups]) const {
    if constexpr (F != Form::kHalf) {
#pragma unroll
      for (int i = 0; i < Groups; ++i) {
        const int group = arguments_.scales[0].group_of(column + i * (kDepth / Groups));
        raw[i] = arguments_.scales[0].template load<F>(scales_, group);
      }
    }
  }

  /// A 16-bit scale leaves the low bits of its f32 free for the zero.
  AICF_DEVICE uint32_t in_one_word(Scales::Raw raw) const {
    if constexpr (F == Form::kHalf) return 0;
    const uint32_t bits = __float_as_uint(arguments_.scales[0].scale_of(raw));
    return F == Form::kU4 ? (bits & ~0xFFU) | raw.zero : bits;
  }

  AICF_DEVICE void multiply(int stage, const uint32_t (&scales)[Groups]) {
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      uint32_t words[2][2];
      Pair<T> zeros[2][2];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t word = __shfl_sync(~0U, scales[group], 8 * i + tile::lane_index() / 4);
        words[i / 2][i % 2] = F == Form::kU4 ? word & ~0xFFU : word;
        zeros[i / 2][i % 2] = based_zero<T>(word);
      }
      float parts[2][Octets][4] = {};
      add_group(stage, group, zeros, parts);
#pragma unroll
      for (int i = 0; i < 8 * Octets; ++i) {
        float& sum = sums_[i / 4 % 2][i / 8][i % 4];
        sum =
            fmaf(parts[i / 4 % 2][i / 8][i % 4], __uint_as_float(words[i / 4 % 2][i / 2 % 2]), sum);
      }
    }
  }

  AICF_DEVICE void add_group(int stage, int group, const Pair<T> (&zeros)[2][2],
                             float (&sums)[2][Octets][4]) {
#pragma unroll
    for (int column = group * kDepth / Groups; column < (group + 1) * kDepth / Groups;
         column += 32) {
      tile::mma::Fragment rows[Octets];
#pragma unroll
      for (int octet = 0; octet < Octets; ++octet) {
        rows[octet] = load_rows<F>(own_rows_[octet] + stage + 2 * column);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int strip = i % 2;
        const tile::mma::Fragment weights =
            reader_.fragment(stage + strip * (MmaShape::warp_bytes(F) / 2), column + i / 2 * 16,
                             zeros[strip], strip);
#pragma unroll
        for (int octet = 0; octet < Octets; ++octet) {
          tile::mma::add_product(sums[strip][octet], weights.quarters,
                                 rows[octet].quarters + i / 2 * 2, static_cast<T*>(nullptr));
        }
      }
    }
  }

  const MmaArguments& arguments_;
  const MmaShape& shape_;
  Job job_;
  int k_warp_;
  int row_warp_;
  int first_step_;
  int end_;     // of the block's columns
  int loaded_;  // the first column of the next step to load
  Scales::Row scales_;
  Weights weights_;
  Weights::Reader reader_;
  const char* own_rows_[Octets];  // where this lane reads, in the first stage
  int rows_left_;                 // from the first that this lane helps to load
  char* row_target_;
  const char* row_source_;         // in the next step to load
  float sums_[2][Octets][4] = {};  // by strip
};

}  // namespace aicf::quantized
