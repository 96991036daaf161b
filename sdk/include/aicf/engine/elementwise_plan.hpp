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
      plan_tiles(nest, level);
    } else {
      plan_runs(nest, *tensors[0]);
    }
  }

  ElementwiseStrategy strategy{};
  int64_t blocks = 0;
  int threads = 256;
  int shared_tiles = 0;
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
    threads = 512;
    blocks = sdk::ceil_div(runs.length, threads * config_.dense_vectors * config_.width);
  }

  void plan_runs(const Nest& nest, const TensorDesc& out) {
    strategy = ElementwiseStrategy::kRuns;
    outer = {nest, 1};
    runs.length = nest[0].length;
    runs.runs = outer.in_grid();
    std::ranges::copy(nest[0].stride, runs.stride.of);

    // Vectors are aligned in the output, so the first of a run may begin before it.
    const int width = config_.width;
    const bool aligned = starts_aligned(out, width) && outer.steps_are_multiples(0, width);
    const int64_t vectors = sdk::ceil_div(runs.length + (aligned ? 0 : width - 1), width);
    const int64_t lanes = std::min<int64_t>(sdk::ceil_div(vectors, config_.run_vectors), 32);
    runs.lane_bits = std::bit_width(static_cast<uint64_t>(lanes - 1));
    runs.segments = Divisor(sdk::ceil_div(vectors, runs.lanes() * config_.run_vectors));
    blocks = sdk::ceil_div(runs.runs.count * runs.segments.value() * runs.lanes(), threads);
  }

  void plan_tiles(const Nest& nest, size_t level) {
    strategy = ElementwiseStrategy::kTiles;
    outer = {nest, 1, level};
    tiles.lines = nest[level].length;
    tiles.columns = nest[0].length;
    for (int i = 0; i < Operands; ++i) {
      tiles.transposed[i] = i != 0 && is_transposed(nest, level, i);
      tiles.line_stride.of[i] = nest[tiles.transposed[i] ? 0 : level].stride[i];
      tiles.column_stride.of[i] = nest[tiles.transposed[i] ? level : 0].stride[i];
      shared_tiles += tiles.transposed[i] ? 1 : 0;
    }
    tiles.tiles_across = Divisor(sdk::ceil_div(tiles.columns, config_.tile_side));
    tiles.tiles_down = Divisor(sdk::ceil_div(tiles.lines, config_.tile_side));
    tiles.planes = outer.in_grid();
    threads = config_.tile_threads;
    blocks = tiles.tiles_across.value() * tiles.tiles_down.value() * tiles.planes.count;
  }

  ElementwiseConfig config_;
};

}  // namespace aicf::engine
