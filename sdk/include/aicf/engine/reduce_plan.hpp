// Turns a reduction into passes that each fill the GPU. A pass that has too few results for that
// splits its axis, and leaves f32 partial results in the workspace for the next.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/engine/row_plan.hpp>
#include <utility>

namespace aicf::engine {

struct ReducePass {
  /// In place of an offset into the workspace: the op's own input or output.
  static constexpr int64_t kOperand = -1;

  bool across = false;
  int width = 1;  // elements in a vector
  int threads_x = 1;
  int threads_y = 1;
  int64_t blocks = 0;
  int64_t reads = kOperand;  // in floats
  int64_t writes = kOperand;
  OuterLoops<2> outer;
  ReduceLayout layout{};
};

class ReducePlan {
 public:
  /// `axis` counts from 0, or is AICF_ABSENT for all. The output may keep that axis or not.
  ReducePlan(const TensorDesc& input, const TensorDesc& output, int64_t axis,
             const AicfDeviceInfo& device)
      : sm_count_(device.sm_count) {
    const Source source{ReducePass::kOperand, sdk::dtype_size(input.dtype)};
    if (axis == AICF_ABSENT || input.ndim == 0) {
      reduce_all(input, source);
    } else {
      reduce_axis(input, output, static_cast<int>(axis), source);
    }
  }

  std::vector<ReducePass> passes;
  int64_t terms = 0;  // of each result
  int64_t workspace_floats = 0;

 private:
  using Nest = sdk::LoopNest<2>;
  using Loop = Nest::Loop;

  struct Source {
    int64_t offset;
    int element_size;
  };

  static Nest nest_of(const std::vector<Loop>& loops) {
    const int rank = static_cast<int>(loops.size());
    return {rank, [&](int axis) { return loops[rank - 1 - axis]; }};
  }

  int64_t allocate(int64_t floats) {
    return std::exchange(workspace_floats, workspace_floats + sdk::round_up(floats, 64));
  }

  void reduce_axis(const TensorDesc& input, const TensorDesc& output, int axis, Source source) {
    const int dropped = input.ndim - output.ndim;
    const Nest kept(input.ndim, [&](int i) {
      if (i == axis) return Loop{1, {}};
      return Loop{input.shape[i], {input.stride[i], output.stride[i > axis ? i - dropped : i]}};
    });
    terms = input.shape[axis];
    add_passes(terms, input.stride[axis], kept, source, ReducePass::kOperand);
  }

  /// If the elements are not one run, the longest loop is reduced first, and then its results.
  void reduce_all(const TensorDesc& input, Source source) {
    const Nest nest({&input, nullptr});
    terms = nest.count();
    std::vector<Loop> loops(nest.loops().begin(), nest.loops().end());
    const auto longest = std::ranges::max_element(loops, {}, &Loop::length);
    const Loop first = *longest;
    loops.erase(longest);
    if (loops.empty()) {
      return add_passes(first.length, first.stride[0], nest_of({}), source, ReducePass::kOperand);
    }
    int64_t results = 1;
    for (Loop& loop : loops) loop.stride[1] = std::exchange(results, results * loop.length);
    const int64_t partials = allocate(results);
    add_passes(first.length, first.stride[0], nest_of(loops), source, partials);
    add_passes(results, 1, nest_of({}), {partials, sizeof(float)}, ReducePass::kOperand);
  }

  void add_passes(int64_t length, int64_t stride, const Nest& kept, Source source, int64_t target) {
    ReducePass pass = plan_pass(length, stride, kept, source, /*may_split=*/true);
    const int64_t splits = pass.layout.splits.value();
    if (splits == 1) {
      pass.writes = target;
      passes.push_back(pass);
      return;
    }
    // Partial results lie so that the second pass runs the same way as the first.
    std::vector<Loop> to_partials(kept.loops().begin(), kept.loops().end());
    std::vector<Loop> from_partials = to_partials;
    int64_t step = pass.across ? 1 : splits;
    for (size_t i = 0; i < to_partials.size(); step *= to_partials[i++].length) {
      to_partials[i].stride[1] = from_partials[i].stride[0] = step;
    }
    const int64_t split_stride = pass.across ? kept.count() : 1;
    set_loops(pass, nest_of(to_partials), splits);
    pass.layout.split_stride = split_stride;
    pass.writes = allocate(kept.count() * splits);
    passes.push_back(pass);
    passes.push_back(plan_pass(splits, split_stride, nest_of(from_partials),
                               {pass.writes, sizeof(float)}, /*may_split=*/false));
    passes.back().writes = target;
  }

  [[nodiscard]] ReducePass plan_pass(int64_t length, int64_t stride, const Nest& kept,
                                     Source source, bool may_split) const {
    ReducePass pass;
    pass.reads = source.offset;
    pass.layout.length = length;
    pass.layout.stride = stride;
    pass.width = kVectorBytes / source.element_size;
    pass.across = stride != 1 && kept[0].length >= pass.width &&
                  (std::abs(kept[0].stride[0]) < std::abs(stride) || length <= 1);
    const int64_t most_splits = pass.across ? share_across(pass, kept) : share_along(pass);
    set_loops(pass, kept, 1);

    const int64_t threads = pass.blocks * pass.outer.launches() * pass.threads_x * pass.threads_y;
    const int64_t splits = std::min(most_splits, sm_count_ * 1024 / threads);
    if (may_split && threads <= sm_count_ * 512 && splits > 1) set_loops(pass, kept, splits);
    return pass;
  }

  /// Each of these two returns the most splits that leave every thread a full turn of loads.
  static int64_t share_along(ReducePass& pass) {
    const int64_t vectors =
        sdk::ceil_div(pass.layout.length, pass.layout.stride == 1 ? pass.width : 1);
    pass.threads_x = power_of_two_within(sdk::ceil_div(vectors, kReduceLoadsInFlight), 1,
                                         vectors > 8192    ? 512
                                         : vectors >= 2048 ? 256
                                                           : 128);
    pass.threads_y = pass.threads_x <= 32 ? 128 / pass.threads_x : 1;
    return vectors / (pass.threads_x * kReduceLoadsInFlight);
  }

  int64_t share_across(ReducePass& pass, const Nest& kept) const {
    const int64_t vectors = sdk::ceil_div(kept[0].length, pass.width);
    const int64_t turns = sdk::ceil_div(pass.layout.length, kReduceLoadsInFlight);
    // One tall block for each SM saves the second kernel, if its lines are 128 bytes or more.
    const int64_t all_vectors = vectors * kept.count(1);
    const int wide = power_of_two_within(sdk::ceil_div(all_vectors, sm_count_), 8, 64);
    const bool tall = wide <= 32 && 4 * all_vectors >= 3 * sm_count_ * wide;
    pass.threads_x = power_of_two_within(vectors, 1, tall ? wide : 32);
    pass.threads_y = power_of_two_within(turns, 1, (tall ? 1024 : 512) / pass.threads_x);
    pass.threads_x =
        power_of_two_within(vectors, 1, std::max(pass.threads_x, 256 / pass.threads_y));
    return turns / pass.threads_y;
  }

  static void set_loops(ReducePass& pass, const Nest& kept, int64_t splits) {
    ReduceLayout& layout = pass.layout;
    pass.outer = {kept, pass.across ? size_t{1} : 0};
    layout.outer = pass.outer.in_grid();
    layout.splits = Divisor(splits);
    if (pass.across) {
      layout.columns = kept[0].length;
      layout.column_stride = {{kept[0].stride[0], kept[0].stride[1]}};
      layout.column_blocks = Divisor(sdk::ceil_div(layout.columns, pass.threads_x * pass.width));
      pass.blocks = layout.column_blocks.value() * splits * layout.outer.count;
    } else {
      pass.blocks = sdk::ceil_div(layout.outer.count * splits, pass.threads_y);
    }
  }

  int64_t sm_count_;
};

}  // namespace aicf::engine
