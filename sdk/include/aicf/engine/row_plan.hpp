// Chooses a row kernel and how many threads share a row, from the rows' length, number and layout.
#pragma once

#include <aicf/engine/outer_loops.hpp>
#include <aicf/engine/row_layout.hpp>
#include <bit>
#include <functional>
#include <numeric>

namespace aicf::engine {

constexpr int kPortableCluster = 8;  // the largest that every device with clusters allows

/// The least power of two that is `value` or more, kept within [low, high].
inline int power_of_two_within(int64_t value, int low, int high) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(value, low, high))));
}

struct RowProblem {
  const TensorDesc& input;
  const TensorDesc& output;
  int axis;
  /// Optional operands with one element for each position in a row.
  std::array<const TensorDesc*, kMaxRowParameters> parameters{};
  int most_parameters = 0;  // that the op can have
};

enum class RowPolicy {
  kFastest,
  kBatchInvariant,  // the order of the sums depends on the row's length alone
};

struct RowSharing {
  RowKind kind = RowKind::kGeneral;
  int threads_x = 1;
  int threads_y = 1;
  int blocks = 1;  // in a cluster
  int64_t shared_bytes = kLaneScratchBytes;

  [[nodiscard]] int threads() const { return threads_x * threads_y; }
};

class RowPlan {
 public:
  /// How many such clusters the device runs at once, or 0.
  using Residency = std::function<int64_t(const RowSharing&)>;

  RowPlan(const RowProblem& problem, const AicfDeviceInfo& device, RowPolicy policy,
          const Residency& resident)
      : size_(sdk::dtype_size(problem.input.dtype)),
        width_(kVectorBytes / size_),
        sm_count_(device.sm_count),
        most_shared_bytes_(device.shared_memory_per_block),
        fastest_(policy == RowPolicy::kFastest) {
    const sdk::LoopNest<2> nest({&problem.input, &problem.output}, problem.axis);
    const int from_end = problem.input.ndim - problem.axis;
    outer = {nest, 0};
    layout.length = static_cast<int>(sdk::broadcast_length(problem.input, from_end));
    layout.frames_by_address = fastest_;
    layout.stride = {{sdk::broadcast_stride(problem.input, from_end),
                      sdk::broadcast_stride(problem.output, from_end)}};
    layout.rows = outer.in_grid();
    const bool side_by_side =
        fastest_ && nest[0].length >= kFewestColumns &&
        std::abs(layout.stride.of[0]) > std::max<int64_t>(std::abs(nest[0].stride[0]), 1);

    for (const int most_blocks : {kMaxCluster, kPortableCluster, 1}) {
      most_blocks_ = device.compute_capability >= 90 ? most_blocks : 1;
      if (side_by_side) {
        share_columns(problem, nest);
      } else {
        share_rows(problem, resident);
      }
      if (sharing.blocks == 1 || resident(sharing) > 0) break;
    }
    layout.blocks_per_row = sharing.blocks;
  }

  RowSharing sharing;
  int64_t blocks = 0;  // in the grid
  OuterLoops<2> outer;
  RowLayout layout{};

 private:
  enum class Vectors {
    kAligned,  // in every operand
    kInStep,   // rows start anywhere, but at the same place in input and output
    kNeither,
  };

  static constexpr int64_t kFewestColumns = 8;
  static constexpr int kThreadsPerSm = 1024;  // that have the registers to hold a row

  [[nodiscard]] Vectors vectors_of(const RowProblem& problem) const {
    bool aligned = layout.length % width_ == 0 && outer.steps_are_multiples(0, width_) &&
                   outer.steps_are_multiples(1, width_);
    for (const TensorDesc* parameter : problem.parameters) {
      if (parameter == nullptr) continue;
      if (parameter->stride[0] != 1) return Vectors::kNeither;
      aligned = aligned && starts_aligned(*parameter, width_);
    }
    if (layout.stride.of[0] != 1 || layout.stride.of[1] != 1 ||
        !starts_aligned(problem.input, width_) || !starts_aligned(problem.output, width_)) {
      return Vectors::kNeither;
    }
    if (aligned) return Vectors::kAligned;
    const bool in_step =
        std::ranges::equal(sdk::strides_of(problem.input), sdk::strides_of(problem.output));
    return in_step && fastest_ ? Vectors::kInStep : Vectors::kNeither;
  }

  /// Gives a row at least so many lanes, over so many blocks.
  static RowSharing spread(RowKind kind, int lanes, int blocks) {
    RowSharing result{.kind = kind, .blocks = blocks};
    if (lanes <= 32 && blocks == 1) {
      result.threads_x = power_of_two_within(lanes, 1, 32);
      result.threads_y = 128 / result.threads_x;
    } else {
      result.threads_x = std::max(sdk::round_up(sdk::ceil_div(lanes, blocks), 32), 64);
    }
    return result;
  }

  [[nodiscard]] int blocks_for(int lanes, int lanes_in_block) const {
    return power_of_two_within(sdk::ceil_div(lanes, lanes_in_block), 1, most_blocks_);
  }

  void give_each_row_a_group(const RowSharing& chosen) {
    sharing = chosen;
    blocks = sdk::ceil_div(layout.rows.count, sharing.threads_y) * sharing.blocks;
  }

  void share_rows(const RowProblem& problem, const Residency& resident) {
    const Vectors vectors = vectors_of(problem);
    const int lanes = sdk::ceil_div(layout.length, kHeldVectors * width_);
    const auto is_one_wave = [&](int64_t lanes_in_row) {
      return fastest_ &&
             layout.rows.count <= sm_count_ * kThreadsPerSm / std::max<int64_t>(lanes_in_row, 1);
    };
    if (vectors == Vectors::kInStep && layout.length < 32 * kPackedSlots && is_dense())
      return share_packed();
    const bool few = is_one_wave(lanes);
    // So few of such rows fit in an SM's registers that it would idle while they combine.
    const bool is_long = lanes > kMaxRowThreads && !few;
    const bool has_parameters = problem.most_parameters > 0;
    const bool fits = lanes <= most_blocks_ * kMaxRowThreads;
    layout.prefetches_rows = few;
    // Without parameters to keep, staging pays only while each cluster has few turns.
    const bool has_few_turns =
        fastest_ && lanes > kMaxRowThreads && layout.rows.count <= 3 * sm_count_;
    const bool stages = (has_parameters || has_few_turns) && vectors != Vectors::kNeither &&
                        (!fits || is_long || vectors == Vectors::kInStep);
    if (stages && share_staged(problem, lanes, vectors, resident)) return;
    if (!fits || (is_long && !has_parameters)) return share_general(few, has_parameters);

    if (vectors == Vectors::kAligned) {
      // Few rows are done sooner by twice the threads, if that leaves them enough to widen.
      const bool doubled = size_ < 4 && is_one_wave(2 * lanes) && lanes <= most_blocks_ * 256;
      const int all_lanes = doubled ? 2 * lanes : lanes;
      give_each_row_a_group(spread(RowKind::kDirect, all_lanes, held_blocks(all_lanes)));
    } else if (fastest_) {
      share_general(few, has_parameters);
    } else {
      keep_in_shared(spread(RowKind::kGeneral, lanes, held_blocks(lanes)));
    }
  }

  [[nodiscard]] bool is_dense() const {
    return layout.rows.inner_depth == 0 && layout.rows.outermost_stride.of[0] == layout.length;
  }

  /// A block's run of rows starts at a vector, and is shorter where SMs would else go without.
  void share_packed() {
    constexpr int64_t kRunBytes = 16 << 10;
    const int lanes = power_of_two_within(layout.length / kPackedSlots + 1, 8, 32);
    sharing = {RowKind::kPacked, lanes, kPackedThreads / lanes};
    const int64_t row_bytes = int64_t{layout.length} * size_;
    const int64_t step = std::max(sharing.threads_y, width_);
    const int64_t wanted = std::min(kRunBytes / row_bytes, layout.rows.count / (4 * sm_count_));
    layout.packed_rows = static_cast<int>(std::max<int64_t>((wanted + step / 2) / step, 1) * step);
    sharing.shared_bytes = layout.packed_rows * row_bytes;
    blocks = sdk::ceil_div(layout.rows.count, layout.packed_rows);
  }

  [[nodiscard]] int held_blocks(int lanes) const { return blocks_for(lanes, kMaxRowThreads); }

  /// Takes the cluster that is done in the fewest turns. A turn is shorter in small blocks, which
  /// hide each other's waits. False if the rows cannot take turns, or gain nothing by it.
  bool share_staged(const RowProblem& problem, int lanes, Vectors vectors,
                    const Residency& resident) {
    const int64_t rows = layout.rows.count;
    const auto [stride, output_stride] = layout.rows.outermost_stride.of;
    if (layout.rows.inner_depth > 0 || stride != output_stride || rows > INT32_MAX / 2)
      return false;
    if (vectors == Vectors::kInStep && lanes <= width_)
      return false;  // a lane for each loose element

    const bool is_huge = fastest_ && most_blocks_ > 1 && lanes > most_blocks_ * kMaxRowThreads;
    const int most_threads = is_huge ? kMaxThreads : kMaxRowThreads;
    int64_t least_cost = INT64_MAX;
    for (int cluster = 1; cluster <= std::clamp(lanes / 128, 1, most_blocks_); ++cluster) {
      RowSharing choice = spread(RowKind::kStaged, lanes, cluster);
      choice.shared_bytes +=
          int64_t{choice.threads()} * staged_slots(problem.most_parameters) * kVectorBytes;
      if (choice.threads() > most_threads || choice.shared_bytes > most_shared_bytes_) continue;
      if (!fastest_ && cluster != held_blocks(lanes)) continue;
      const int64_t at_once = resident(choice) * choice.threads_y;
      if (at_once == 0) continue;

      // Several waves even out among the SMs, but each stages the parameters again.
      const bool stages_much = cluster > 1 && problem.most_parameters > 1;
      const int64_t waves = stages_much ? 1 : std::clamp<int64_t>(rows / at_once / 4, 1, 4);
      // A group's rows must all start at the same place in a vector.
      const auto multiple = std::max<int64_t>(choice.threads_y, width_ / std::gcd(stride, width_));
      const int64_t turns =
          sdk::ceil_div(rows, std::max<int64_t>(waves * at_once / multiple, 1) * multiple);
      const int64_t groups =
          sdk::round_up(sdk::ceil_div(rows, turns), turns > 1 ? multiple : choice.threads_y);
      const int64_t cost = turns * sdk::ceil_div(groups, at_once) * (2000 + choice.threads());
      if (cost >= least_cost) continue;
      least_cost = cost;
      sharing = choice;
      blocks = groups / choice.threads_y * cluster;
      layout.groups = static_cast<int>(groups);
      layout.group_step = groups * stride;
    }
    return least_cost != INT64_MAX &&
           (is_huge || vectors == Vectors::kInStep || layout.groups < rows);
  }

  /// Shared memory holds three times what registers can. A block takes up to 64 KiB of a row alone,
  /// and 16 KiB in a cluster. A thread takes fewer vectors if it waits for parameters with each.
  void share_general(bool few, bool has_parameters) {
    const int vectors = sdk::ceil_div(layout.length, width_);
    const int cluster = few || vectors > 4096 ? blocks_for(vectors, 1024) : 1;
    const int per_thread = few ? 2 : has_parameters || vectors < 256 ? 4 : 8;
    const int lanes = std::min(sdk::ceil_div(vectors, per_thread), cluster * kMaxRowThreads);
    keep_in_shared(spread(RowKind::kGeneral, lanes, cluster));
  }

  void keep_in_shared(const RowSharing& chosen) {
    give_each_row_a_group(chosen);
    const int64_t slot_bytes = int64_t{sharing.threads()} * kVectorBytes;
    const int wanted = sdk::ceil_div(layout.length, width_ * sharing.threads_x * sharing.blocks);
    layout.kept = static_cast<int>(
        std::min<int64_t>(wanted, (most_shared_bytes_ - kLaneScratchBytes) / slot_bytes));
    sharing.shared_bytes += layout.kept * slot_bytes;
  }

  /// A strip is a warp wide, or narrower to fit a cluster at 64 KiB a block or to fill the GPU. A
  /// thread takes 128 bytes of it or more, to pay for combining.
  void share_columns(const RowProblem& problem, const sdk::LoopNest<2>& nest) {
    constexpr int64_t kBlockBytes = 64 << 10;
    constexpr int kThreads = 256;
    const int most_blocks = std::min(most_blocks_, kPortableCluster);
    const int64_t row_bytes = int64_t{layout.length} * size_;
    const bool few = layout.rows.count < 32 * sm_count_;
    int columns = 32;
    if (columns * row_bytes > most_blocks * kBlockBytes) columns = 64 / size_;
    if (few) columns = 32 / size_;
    const int64_t block_bytes =
        layout.rows.count < columns * sm_count_ ? kBlockBytes / 8 : kBlockBytes;
    const int cluster =
        power_of_two_within(sdk::ceil_div(columns * row_bytes, block_bytes), 1, most_blocks);
    const int lines = sdk::ceil_div(layout.length, cluster);
    const int lanes =
        power_of_two_within(int64_t{lines} * size_ / (few ? 16 : 128), cluster, kThreads / columns);
    sharing = {RowKind::kColumn, few ? std::max(columns, 32 / lanes) : kThreads / lanes, lanes,
               cluster};
    blocks = sdk::ceil_div(layout.rows.count, sharing.threads_x) * cluster;

    layout.scratch_bytes = column_scratch_bytes(sharing.threads_x, lanes, cluster);
    const int64_t line_bytes = int64_t{sharing.threads_x} * size_;
    layout.kept = static_cast<int>(
        std::min<int64_t>(lines, (most_shared_bytes_ - layout.scratch_bytes) / line_bytes));
    sharing.shared_bytes = layout.scratch_bytes + layout.kept * line_bytes;
    layout.copies_vectors = nest[0].stride[0] == 1 && nest[0].length % width_ == 0 &&
                            layout.stride.of[0] % width_ == 0 &&
                            starts_aligned(problem.input, width_) &&
                            OuterLoops<2>(nest, 1).steps_are_multiples(0, width_);
  }

  int size_;   // of an element
  int width_;  // of a vector
  int64_t sm_count_;
  int64_t most_shared_bytes_;
  bool fastest_;
  int most_blocks_ = 1;  // in a cluster
};

}  // namespace aicf::engine
