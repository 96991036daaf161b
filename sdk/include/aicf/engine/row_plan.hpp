// Chooses how many threads share a row, from its length and from how many rows there are.
#pragma once

#include <aicf/engine/outer_loops.hpp>
#include <aicf/engine/row_layout.hpp>
#include <bit>

namespace aicf::engine {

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
};

enum class RowPolicy {
  kFastest,
  kBatchInvariant,  // the order of the sums depends on the row's length alone
};

class RowPlan {
 public:
  RowPlan(const RowProblem& problem, const AicfDeviceInfo& device, RowPolicy policy)
      : width_(kVectorBytes / sdk::dtype_size(problem.input.dtype)) {
    const sdk::LoopNest<2> nest({&problem.input, &problem.output}, problem.axis);
    const int from_end = problem.input.ndim - problem.axis;
    outer = {nest, 0};
    layout = {.length = static_cast<int>(sdk::broadcast_length(problem.input, from_end)),
              .blocks_per_row = 1,
              .kept_vectors = 0,
              .scratch_vectors = 0,
              .frames_by_address = policy == RowPolicy::kFastest,
              .stride = {{sdk::broadcast_stride(problem.input, from_end),
                          sdk::broadcast_stride(problem.output, from_end)}},
              .rows = outer.in_grid()};
    if (policy == RowPolicy::kFastest && nest[0].length >= kFewestColumns &&
        std::abs(layout.stride.of[0]) > std::max<int64_t>(std::abs(nest[0].stride[0]), 1)) {
      share_columns(device);
    } else {
      share_rows(problem, device, policy);
    }
  }

  RowKind kind = RowKind::kColumn;
  int threads_x = 1;
  int threads_y = 1;
  int64_t blocks = 0;
  OuterLoops<2> outer;
  RowLayout layout{};

  [[nodiscard]] size_t shared_bytes() const {
    const int vectors = layout.scratch_vectors + layout.kept_vectors * threads_x * threads_y;
    return static_cast<size_t>(vectors) * kVectorBytes;
  }

 private:
  static constexpr int64_t kFewestColumns = 8;
  static constexpr int kMaxCluster = 8;  // the largest that every device with clusters allows

  /// The leanest kernel for rows that fit in shared memory.
  [[nodiscard]] RowKind kind_for(const RowProblem& problem) const {
    bool aligned = layout.length % width_ == 0 && outer.steps_are_multiples(0, width_) &&
                   outer.steps_are_multiples(1, width_);
    for (const TensorDesc* parameter : problem.parameters) {
      if (parameter == nullptr) continue;
      if (parameter->stride[0] != 1) return RowKind::kGeneral;
      aligned = aligned && starts_aligned(*parameter, width_);
    }
    if (layout.stride.of[0] != 1 || layout.stride.of[1] != 1 ||
        !starts_aligned(problem.input, width_) || !starts_aligned(problem.output, width_)) {
      return RowKind::kGeneral;
    }
    if (aligned) return RowKind::kAligned;
    const bool in_step =
        std::ranges::equal(sdk::strides_of(problem.input), sdk::strides_of(problem.output));
    // The margins of an odd row are loose, and a warp takes those in one turn.
    return layout.frames_by_address && in_step && threads_x >= 32 ? RowKind::kOdd
                                                                  : RowKind::kGeneral;
  }

  void share_columns(const AicfDeviceInfo& device) {
    const bool few = layout.rows.count < 32 * device.sm_count;
    threads_x = few ? 8 : 32;
    threads_y = power_of_two_within(layout.length / 8, 1, kMaxThreads / threads_x);
    threads_x = std::max(threads_x, 256 / threads_y);
    blocks = sdk::ceil_div(layout.rows.count, threads_x);
  }

  /// A block takes up to 64 KiB of a row alone, and 32 KiB in a cluster, so that several fit an SM.
  /// Threads take 2 or 3 vectors, or 8 in a cluster, where combining costs each thread more. Rows
  /// too few to fill the GPU are spread wider.
  void share_rows(const RowProblem& problem, const AicfDeviceInfo& device, RowPolicy policy) {
    const int vectors = sdk::ceil_div(layout.length, width_);
    const bool few =
        policy == RowPolicy::kFastest && layout.rows.count * kMaxCluster <= device.sm_count;
    if (device.compute_capability >= 90 && vectors > (few ? 1024 : 4096)) {
      layout.blocks_per_row =
          power_of_two_within(sdk::ceil_div(vectors, few ? 1024 : 2048), 1, kMaxCluster);
    }
    const int in_block = sdk::ceil_div(vectors, layout.blocks_per_row);
    const int wanted_per_thread = layout.blocks_per_row > 1 && !few ? 8 : 3;
    threads_x = power_of_two_within(sdk::ceil_div(in_block, wanted_per_thread), 1,
                                    in_block > 4096 ? kMaxThreads : 512);
    threads_y = std::max(128 / threads_x, 1);
    blocks = sdk::ceil_div(layout.rows.count, threads_y) * layout.blocks_per_row;

    const int threads = threads_x * threads_y;
    layout.scratch_vectors = group_scratch_bytes(threads, layout.blocks_per_row) / kVectorBytes;
    const int64_t room = device.shared_memory_per_block / kVectorBytes - layout.scratch_vectors;
    const int per_thread = sdk::ceil_div(vectors, threads_x * layout.blocks_per_row);
    layout.kept_vectors = static_cast<int>(std::min<int64_t>(per_thread, room / threads));
    kind = layout.kept_vectors == per_thread ? kind_for(problem) : RowKind::kGeneral;
  }

  int width_;
};

}  // namespace aicf::engine
