// The loops around a kernel's own axes, shared between the grid and the host.
#pragma once

#include <aicf/engine/loops.hpp>
#include <aicf/sdk/loop_nest.hpp>
#include <vector>

namespace aicf::engine {

/// A launch takes the inner loops. Ranks that do not merge to so few take several launches.
template <int Operands>
class OuterLoops {
 public:
  using Nest = sdk::LoopNest<Operands>;

  OuterLoops() = default;

  /// The nest from `first_level` outward, but for `skipped_level`.
  OuterLoops(const Nest& nest, size_t first_level, size_t skipped_level = SIZE_MAX) {
    for (size_t level = first_level; level < nest.depth(); ++level) {
      if (level != skipped_level && nest[level].length != 1) add(nest[level]);
    }
  }

  [[nodiscard]] const Loops<Operands>& in_grid() const { return in_grid_; }
  [[nodiscard]] int64_t launches() const { return launches_; }

  /// Where each operand starts in one of the launches.
  [[nodiscard]] Offsets<Operands> start_of(int64_t launch) const {
    Offsets<Operands> result{};
    for (const auto& loop : on_host_) {
      for (int i = 0; i < Operands; ++i) result.of[i] += launch % loop.length * loop.stride[i];
      launch /= loop.length;
    }
    return result;
  }

  /// Whether every step of these loops moves an operand by a multiple of `elements`.
  [[nodiscard]] bool steps_are_multiples(int operand, int elements) const {
    return ((stride_bits_.of[operand] & (elements - 1)) == 0);
  }

 private:
  void add(const typename Nest::Loop& loop) {
    for (int i = 0; i < Operands; ++i) stride_bits_.of[i] |= loop.stride[i];
    if (in_grid_.inner_depth == Loops<Operands>::kMaxInner) {
      on_host_.push_back(loop);
      launches_ *= loop.length;
      return;
    }
    if (outermost_length_ != 1) {
      in_grid_.inner[in_grid_.inner_depth++] = {Divisor(outermost_length_),
                                                in_grid_.outermost_stride};
    }
    outermost_length_ = loop.length;
    std::ranges::copy(loop.stride, in_grid_.outermost_stride.of);
    in_grid_.count *= loop.length;
  }

  Loops<Operands> in_grid_;
  int64_t outermost_length_ = 1;
  std::vector<typename Nest::Loop> on_host_;
  int64_t launches_ = 1;
  Offsets<Operands> stride_bits_{};  // the strides, or-ed together
};

/// Whether a tensor's first element starts an aligned vector of `elements`.
inline bool starts_aligned(const TensorDesc& tensor, int elements) {
  return tensor.alignment % static_cast<uint32_t>(elements * sdk::dtype_size(tensor.dtype)) == 0;
}

}  // namespace aicf::engine
