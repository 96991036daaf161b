// Chooses an elementwise kernel and its layout from shapes, strides and alignment.
#pragma once

#include <aicf/engine/elementwise_layout.hpp>
#include <aicf/engine/outer_loops.hpp>
#include <bit>

namespace aicf::engine {

enum class ElementwiseStrategy {
  kDense,  // every operand is one aligned, contiguous run
  kRuns,   // anything
  kTiles,  // an input is contiguous along another axis than the output
};

template <int Operands>
class ElementwisePlan {
 public:
  using Nest = sdk::LoopNest<Operands>;

  /// The output, then the inputs, which share one dtype.
  explicit ElementwisePlan(const typename Nest::Tensors& tensors)
      : config_(sdk::dtype_size(tensors[0]->dtype), sdk::dtype_size(tensors[1]->dtype),
                Operands - 1) {
    const Nest nest(tensors);
    if (is_dense(nest, tensors)) {
      plan_dense(nest);
    } else if (const size_t level = transposed_level(nest); level != 0) {
      plan_tiles(nest, level, *tensors[0]);
    } else {
      plan_runs(nest, tensors);
    }
  }

  ElementwiseStrategy strategy{};
  int64_t blocks = 0;
  int threads_x = 1;
  int threads_y = 1;
  OuterLoops<Operands> outer;
  RunLayout<Operands> runs{};  // kDense uses its length alone
  PlaneLayout<Operands> tiles{};

 private:
  /// Below this, most of a tile would be masked.
  static constexpr int64_t kShortestTileSide = 12;

  [[nodiscard]] bool is_dense(const Nest& nest, const typename Nest::Tensors& tensors) const {
    const auto aligned = [&](const auto* tensor) { return starts_aligned(*tensor, config_.width); };
    return nest.depth() == 1 && std::ranges::count(nest[0].stride, 1) == Operands &&
           std::ranges::all_of(tensors, aligned);
  }

  static bool is_transposed(const Nest& nest, size_t level, int operand) {
    return std::abs(nest[0].stride[operand]) > 1 && nest[level].stride[operand] == 1;
  }

  /// The loop along which some input is contiguous instead of loop 0, or else 0.
  static size_t transposed_level(const Nest& nest) {
    for (size_t level = 1; level < nest.depth(); ++level) {
      if (std::min(nest[0].length, nest[level].length) < kShortestTileSide) continue;
      for (int input = 1; input < Operands; ++input) {
        if (is_transposed(nest, level, input)) return level;
      }
    }
    return 0;
  }

  void plan_dense(const Nest& nest) {
    strategy = ElementwiseStrategy::kDense;
    runs.length = nest[0].length;
    threads_x = runs.length < 1 << 20 ? 128 : 256;  // a short run is done sooner on more SMs
    blocks = sdk::ceil_div(runs.length, threads_x * config_.dense_vectors * config_.width);
  }

  void plan_runs(const Nest& nest, const typename Nest::Tensors& tensors) {
    strategy = ElementwiseStrategy::kRuns;
    outer = {nest, 1};
    runs.length = nest[0].length;
    runs.runs = outer.in_grid();
    std::ranges::copy(nest[0].stride, runs.stride.of);

    // Vectors are aligned in the output, so the first of a run may begin before it.
    const int width = config_.width;
    const auto aligned = [&](int operand) {
      return starts_aligned(*tensors[operand], width) && outer.steps_are_multiples(operand, width);
    };
    bool strided = runs.stride.of[0] != 1;
    for (int i = 1; i < Operands; ++i) {
      strided = strided || (runs.stride.of[i] != 0 && runs.stride.of[i] != 1);
      runs.access[i - 1] = runs.stride.of[i] == 0     ? RunAccess::kRepeated
                           : aligned(0) && aligned(i) ? RunAccess::kAligned
                                                      : RunAccess::kShifted;
      if (runs.access[i - 1] == RunAccess::kShifted) runs.margin = width;
    }
    if (strided) runs.margin = runs.length;

    constexpr int kThreads = 128;
    const int64_t vectors = sdk::ceil_div(runs.length + (aligned(0) ? 0 : width - 1), width);
    const int64_t lanes = sdk::ceil_div(vectors, config_.run_vectors);
    runs.segments = Divisor(sdk::ceil_div(lanes, kThreads));
    threads_x = static_cast<int>(sdk::ceil_div(lanes, runs.segments.value()));
    if (threads_x > kThreads / 2) threads_x = sdk::round_up(threads_x, 32);
    threads_y = kThreads / threads_x;
    blocks = sdk::ceil_div(runs.runs.count, threads_y) * runs.segments.value();
  }

  void plan_tiles(const Nest& nest, size_t level, const TensorDesc& out) {
    strategy = ElementwiseStrategy::kTiles;
    outer = {nest, 1, level};
    tiles.lines = nest[level].length;
    tiles.columns = nest[0].length;
    for (int i = 0; i < Operands; ++i) {
      tiles.transposed[i] = i != 0 && is_transposed(nest, level, i);
      tiles.line_stride.of[i] = nest[tiles.transposed[i] ? 0 : level].stride[i];
      tiles.column_stride.of[i] = nest[tiles.transposed[i] ? level : 0].stride[i];
    }
    const int width = config_.width;
    tiles.stores_vectors = tiles.column_stride.of[0] == 1 && tiles.columns % width == 0 &&
                           tiles.line_stride.of[0] % width == 0 && starts_aligned(out, width) &&
                           outer.steps_are_multiples(0, width);
    tiles.tiles_across = Divisor(sdk::ceil_div(tiles.columns, config_.tile_side));
    tiles.tiles_down = Divisor(sdk::ceil_div(tiles.lines, config_.tile_side));
    tiles.planes = outer.in_grid();
    threads_x = config_.tile_threads;
    blocks = tiles.tiles_across.value() * tiles.tiles_down.value() * tiles.planes.count;
  }

  ElementwiseConfig config_;
};

}  // namespace aicf::engine
