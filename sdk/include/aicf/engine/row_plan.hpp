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
              .aligned = false,
              .frames_by_address = policy == RowPolicy::kFastest,
              .stride = {{sdk::broadcast_stride(problem.input, from_end),
                          sdk::broadcast_stride(problem.output, from_end)}},
              .rows = outer.in_grid()};
    layout.aligned = is_aligned(problem);
    by_columns = policy == RowPolicy::kFastest && nest[0].length >= kFewestColumns &&
                 std::abs(layout.stride.of[0]) > std::max<int64_t>(std::abs(nest[0].stride[0]), 1);
    if (by_columns) {
      share_columns(device);
    } else {
      share_rows(device, policy);
    }
  }

  /// Whether neighbouring threads take neighbouring rows, which lie closer than a row's elements.
  bool by_columns;
  int threads_x = 1;
  int threads_y = 1;
  int64_t blocks = 0;
  OuterLoops<2> outer;
  RowLayout layout{};

  [[nodiscard]] size_t shared_bytes() const {
    return static_cast<size_t>(layout.kept_vectors) * threads_x * threads_y * kVectorBytes;
  }

  /// The most that any problem takes: a block's limit, less what the groups use to combine.
  static int64_t max_shared_bytes(const AicfDeviceInfo& device) {
    return device.shared_memory_per_block - 8192;
  }

 private:
  static constexpr int64_t kFewestColumns = 8;

  [[nodiscard]] bool is_aligned(const RowProblem& problem) const {
    const auto parameter_is_aligned = [&](const TensorDesc* tensor) {
      return tensor == nullptr || (tensor->stride[0] == 1 && starts_aligned(*tensor, width_));
    };
    return layout.stride.of[0] == 1 && layout.stride.of[1] == 1 &&
           starts_aligned(problem.input, width_) && outer.steps_are_multiples(0, width_) &&
           starts_aligned(problem.output, width_) && outer.steps_are_multiples(1, width_) &&
           std::ranges::all_of(problem.parameters, parameter_is_aligned);
  }

  void share_columns(const AicfDeviceInfo& device) {
    const bool few = layout.rows.count < 32 * device.sm_count;
    threads_x = few ? 8 : 32;
    threads_y = power_of_two_within(layout.length / 8, 1, kMaxThreads / threads_x);
    threads_x = std::max(threads_x, 256 / threads_y);
    blocks = sdk::ceil_div(layout.rows.count, threads_x);
  }

  void share_rows(const AicfDeviceInfo& device, RowPolicy policy) {
    const int vectors = sdk::ceil_div(layout.length, width_);
    int per_thread = 4;
    int block_limit = 256;
    int cluster_limit = device.compute_capability >= 90 ? 8 : 1;
    int small_block = 128;
    const int lanes = power_of_two_within(sdk::ceil_div(vectors, per_thread), 1, 1 << 20);
    layout.blocks_per_row = std::clamp(lanes / block_limit, 1, cluster_limit);
    threads_x = std::min(lanes, block_limit);
    threads_y = threads_x <= 32 ? small_block / threads_x : 1;
    static_cast<void>(policy);
    blocks = sdk::ceil_div(layout.rows.count, threads_y) * layout.blocks_per_row;
    layout.kept_vectors = static_cast<int>(
        std::min<int64_t>(sdk::ceil_div(vectors, threads_x * layout.blocks_per_row),
                          max_shared_bytes(device) / (threads_x * threads_y * kVectorBytes)));
  }

  int width_;
};

}  // namespace aicf::engine
