// The fewest nested loops that visit several strided tensors in step.
//
//   out[4,5,6] = a[4,5,6] + b[6]   ─►   loop 0: 6 steps of {1, 1, 1}; loop 1: 20 steps of {6, 6, 0}
#pragma once

#include <aicf/abi.h>

#include <aicf/sdk/tensor.hpp>
#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

namespace aicf::sdk {

/// Loops from the innermost outward, ordered by the strides of operand 0, which is usually the
/// output. Dimensions of length 1 are dropped, and neighbours that are contiguous in every operand
/// are merged. There is always a loop 0: its length is 1 for a scalar and 0 for an empty tensor.
/// It takes any rank and allocates nothing.
template <size_t Operands>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, Operands>;  // one for each operand, in elements
  using Tensors = std::array<const TensorDesc*, Operands>;

  struct Loop {
    int64_t length;
    Offsets stride;
  };

  /// Loops over the shape of tensors[0], to which the others broadcast. A null tensor has stride 0.
  /// Dimension `skipped_axis` of that shape is left out, for ops that treat one axis themselves.
  explicit LoopNest(const Tensors& tensors, int skipped_axis = -1)
      : LoopNest(tensors[0]->ndim, [&](int axis) {
          const int from_end = tensors[0]->ndim - axis;
          Loop loop{axis == skipped_axis ? 1 : tensors[0]->shape[axis], {}};
          for (size_t i = 0; i < Operands; ++i) {
            if (tensors[i] != nullptr) loop.stride[i] = broadcast_stride(*tensors[i], from_end);
          }
          return loop;
        }) {}

  /// Loops over `rank` dimensions, each described by `Loop describe(int axis)`.
  template <class Describe>
  LoopNest(int rank, const Describe& describe) {
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Loop loop = describe(axis);
      if (loop.length == 0) {
        loops_[0] = {0, {}};
        depth_ = 1;
        return;
      }
      if (loop.length != 1 && depth_ < kMaxDepth) insert_in_order(loop);
    }
    if (depth_ == 0) loops_[depth_++] = {1, {}};
    merge_neighbours();
  }

  [[nodiscard]] size_t depth() const { return depth_; }
  [[nodiscard]] const Loop& operator[](size_t level) const { return loops_[level]; }
  [[nodiscard]] std::span<const Loop> loops() const { return {loops_.data(), depth_}; }

  /// How many steps the loops from `first_level` outward take together.
  [[nodiscard]] int64_t count(size_t first_level = 0) const {
    int64_t steps = 1;
    for (size_t level = first_level; level < depth_; ++level) steps *= loops_[level].length;
    return steps;
  }

  /// Where each operand is at step `index` of the loops from `first_level` outward. So
  /// `offsets(row, 1)` is the start of a run of loop 0.
  [[nodiscard]] Offsets offsets(int64_t index, size_t first_level = 0) const {
    Offsets result{};
    for (size_t level = first_level; level < depth_ && index != 0; ++level) {
      const Loop& loop = loops_[level];
      for (size_t i = 0; i < Operands; ++i) result[i] += index % loop.length * loop.stride[i];
      index /= loop.length;
    }
    return result;
  }

 private:
  // Each loop has two steps or more, so only the shape of an empty tensor can hold more of them.
  static constexpr size_t kMaxDepth = 63;

  void insert_in_order(const Loop& loop) {
    size_t level = depth_++;
    for (; level > 0 && std::abs(loops_[level - 1].stride[0]) > std::abs(loop.stride[0]); --level) {
      loops_[level] = loops_[level - 1];
    }
    loops_[level] = loop;
  }

  void merge_neighbours() {
    size_t kept = 0;
    for (size_t level = 1; level < depth_; ++level) {
      Loop& inner = loops_[kept];
      const auto continues = [&](int64_t inner_stride, int64_t outer_stride) {
        return outer_stride == inner_stride * inner.length;
      };
      if (std::ranges::equal(inner.stride, loops_[level].stride, continues)) {
        inner.length *= loops_[level].length;
      } else {
        loops_[++kept] = loops_[level];
      }
    }
    depth_ = kept + 1;
  }

  std::array<Loop, kMaxDepth> loops_;  // left uninitialised beyond depth_, so that it is cheap
  size_t depth_ = 0;
};

}  // namespace aicf::sdk
