// The resident kernel's ring of stages, and the two warps that fill it. A stage is a stretch of one
// strip, with its scales.
#pragma once

#include <aicf/tile/tensor_load.cuh>

#include "copies.cuh"
#include "ring.cuh"
#include "weights.cuh"

namespace aicf::quantized {

using StageLines = tile::SharedTile<__nv_fp8_e4m3, ResidentShape::kStageBytes / 128, 128>;

/// By group, and then by row. With fp8 the scales are f32, and the groups half as many.
template <int Groups>
struct StageScales {
  alignas(16) uint16_t scales[16 * Groups][Units::kRows];
  uint8_t zeros[16 * Groups][Units::kRows];
};

struct RingArguments {
  struct Part {
    tile::TensorLoad<3> load;  // [strip, line, along], or [128 bytes of each row, row, along]
    Scales scales;
    int rows;
  };

  AICF_DEVICE int first_unit() const { return blockIdx.x * units_each; }
  AICF_DEVICE int end_unit() const { return min(first_unit() + units_each, units.count); }

  Part parts[kMostParts];
  Units units;
  int units_each;
  int k;
  int steps;  // of a strip
  int stages;
  bool is_constant;
  int window;
};

template <int Groups>
struct Stages {
  static_assert(sizeof(StageScales<Groups>) == Groups * ResidentShape::kScaleBytes);

  AICF_DEVICE Stages(tile::SharedMemory& shared, int count)
      : lines(shared.take<StageLines>(count)), scales(shared.take<StageScales<Groups>>(count)) {}

  StageLines* lines;
  StageScales<Groups>* scales;
};

/// Calls `visit(strip, steps)` on this block's strips in order, until `limit` stages are covered.
template <class Visitor>
AICF_DEVICE void for_each_strip(const RingArguments& arguments, int limit, Visitor&& visit) {
  const Units& units = arguments.units;
#pragma unroll 1
  for (int unit = arguments.first_unit(); unit < arguments.end_unit() && limit > 0; ++unit) {
#pragma unroll 1
    for (int index = 0; index < units.strips && limit > 0; ++index, limit -= arguments.steps) {
      visit(units.strip(unit, index), min(limit, arguments.steps));
    }
  }
}

constexpr int kAllStages = 1 << 30;

/// Those whose weights are asked of L2 before the wait, unless they are constant.
constexpr int kEarlyStages = 2;

/// One thread loads the weights.
template <Form F>
AICF_DEVICE void load_weights(const RingArguments& arguments, Ring ring, StageLines* stages) {
  if (!tile::elect_one_lane()) return;
  const auto line_of = [](const Strip& strip, int step) {
    return F == Form::kU4 ? int2{strip.row / Units::kRows, step * StageLines::kRows}
                          : int2{step * Units::kWarps, strip.row};
  };
  if (!arguments.is_constant) {
    for_each_strip(arguments, kEarlyStages, [&](const Strip& strip, int steps) {
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        const int2 at = line_of(strip, step);
        arguments.parts[strip.part].load.prefetch<StageLines>({at.x, at.y, 0});
      }
    });
    tile::wait_for_earlier_kernels();
  }
  Window window(ring, arguments.window);
  for_each_strip(arguments, kAllStages, [&](const Strip& strip, int steps) {
    const tile::TensorLoad<3>& load = arguments.parts[strip.part].load;
    const uint32_t bytes = arguments.parts[0].load.bytes;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      window.make_room();
      ring.wait_until_empty();
      ring.full().arrive_and_expect(bytes);
      const int2 at = line_of(strip, step);
      load.load<tile::Reuse::kOnce>(stages[ring.index], {at.x, at.y, 0}, ring.full());
      ring.advance();
    }
  });
}

/// One warp loads the scales and zeros. Scales past the edge are 0.
template <Form F, int Groups>
AICF_DEVICE void load_scales(const RingArguments& arguments, Ring ring,
                             StageScales<Groups>* stages) {
  constexpr int kDepth = Units::kWarps * ResidentShape::depth(F);
  constexpr int kPieceBytes = F == Form::kU4 ? 16 : 4;
  constexpr int kPiecesInGroup = F == Form::kU4 ? 2 : Units::kRows;
  const int lane = tile::lane_index();
  const int in_strip = lane % kPiecesInGroup * (Units::kRows / kPiecesInGroup);
  const auto for_each_piece = [&](int step, auto&& visit) {
#pragma unroll
    for (int i = 0; i < (F == Form::kU4 ? Groups : 4); ++i) {
      const int piece = i * tile::kWarpSize + lane;
      const int column = step * kDepth + piece / kPiecesInGroup * (128 / Groups);
      visit(piece, arguments.parts[0].scales.group_of(column), column < arguments.k);
    }
  };
  if (!arguments.is_constant) {
    for_each_strip(arguments, kEarlyStages, [&](const Strip& strip, int steps) {
      const Scales& scales = arguments.parts[strip.part].scales;
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        scales.prefetch(scales.row(0, strip.row),
                        scales.group_of(step * kDepth + lane * (kDepth / 32)));
      }
    });
    tile::wait_for_earlier_kernels();
  }
  for_each_strip(arguments, kAllStages, [&](const Strip& strip, int steps) {
    const RingArguments::Part& part = arguments.parts[strip.part];
    const Scales::Row own = part.scales.row(0, min(strip.row + in_strip, part.rows - 1));
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ring.wait_until_empty();
      StageScales<Groups>& target = stages[ring.index];
      for_each_piece(step, [&](int piece, int group, bool is_inside) {
        tile::copy_piece_async<kPieceBytes>(
            reinterpret_cast<char*>(target.scales) + piece * kPieceBytes, own.scale_at(group),
            is_inside);
        if (F == Form::kU4 && own.zeros != nullptr && in_strip == 0) {
          tile::copy_piece_async<16>(target.zeros[piece / kPiecesInGroup], own.zero_at(group),
                                     true);
        }
      });
      arrive_after_copies(ring.full());
      ring.advance();
    }
  });
  finish_copies();
}

}  // namespace aicf::quantized
