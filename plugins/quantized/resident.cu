// Rows so few that each block keeps all of them, on sm_90 and later. A block has an SM to itself,
// and fills its ring with constant weights before the kernel ahead of it has ended.
//
//   weights ──TMA──► ring ──widen──► mma.sync ──scale──► each warp's sums ─► epilogue
//   rows ──cp.async──► norm ───────────┘
#include <aicf/sdk/placement.hpp>

#include "kernels.hpp"
#include "loads.hpp"
#include "resident_rows.cuh"
#include "resident_stages.cuh"
#include "strip.cuh"
#include "unit_epilogue.cuh"

namespace aicf::quantized {
namespace {

constexpr int kWarps = ResidentShape::kWarps;
constexpr int kThreads = kMultipliers + 2 * tile::kWarpSize;

struct ResidentArguments {
  RingArguments ring;
  ResidentRows rows;
  UnitOutputs outputs;
  int batch;
  int sums;
};

/// One warp's columns of each strip. Codes meet the rows exactly, and each group's sum is scaled.
template <class T, Form F, int Groups>
class Multiplier {
 public:
  AICF_DEVICE Multiplier(const ResidentArguments& arguments, const Ring& ring,
                         const Stages<Groups>& stages, const char* rows)
      : arguments_(arguments.ring),
        ring_(ring),
        stages_(stages),
        warp_(tile::warp_index() % Units::kWarps),
        step_(tile::warp_index() / Units::kWarps),
        row_count_(arguments.rows.count),
        rows_(kept(rows + offset_in_rows<F>(0, row_count_, arguments.rows.pitch))),
        reader_(reinterpret_cast<char*>(stages.lines) + warp_ * ResidentShape::kWarpBytes) {
    ring_.advance(step_);
  }

  /// Leaves its part of the next strip's sums in `target`.
  AICF_DEVICE void multiply(float* target) {
    float sums[4] = {};
#pragma unroll 1
    for (; step_ < arguments_.steps; step_ += ResidentShape::kCrews) {
      const int column = (step_ * Units::kWarps + warp_) * kDepth;
      ring_.wait_until_full();
      if (column < arguments_.k) {
#pragma unroll
        for (int group = 0; group < kDepth / kGroupColumns; ++group) add_group(column, group, sums);
      }
      ring_.empty().arrive();
      ring_.advance(ResidentShape::kCrews);
    }
    step_ -= arguments_.steps;
    leave_sums<kWarps>(sums, target, 0, row_count_);
  }

 private:
  static constexpr int kDepth = ResidentShape::depth(F);
  static constexpr int kGroupColumns = F == Form::kHalf ? kDepth : 128 / Groups;

  AICF_DEVICE void add_group(int first_column, int group, float (&sums)[4]) {
    const StageScales<Groups>& stage = stages_.scales[ring_.index];
    const Scales& kind = arguments_.parts[0].scales;
    const int in_stage = warp_ * (kDepth / kGroupColumns) + group;
    float scales[2] = {1, 1};
    Pair<T> zeros[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = tile::lane_index() / 4 + 8 * i;
      if constexpr (F == Form::kU4) {
        scales[i] = kind.half_scale_of(stage.scales[in_stage][row]);
        zeros[i] = based_zero<T>(kind.has_zeros() ? stage.zeros[in_stage][row] : 8);
      } else if constexpr (F == Form::kFp8) {
        scales[i] = reinterpret_cast<const float*>(stage.scales)[in_stage * Units::kRows + row];
      }
    }
    const int offset = ring_.index * ResidentShape::kStageBytes;
    float part[4] = {};
#pragma unroll
    for (int column = group * kGroupColumns; column < (group + 1) * kGroupColumns; column += 32) {
      const tile::mma::Fragment rows = load_rows<F>(rows_ + 2 * (first_column + column));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        tile::mma::add_product(part, reader_.fragment(offset, column + 16 * i, zeros).quarters,
                               rows.quarters + 2 * i, static_cast<T*>(nullptr));
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(part[i], scales[i / 2], sums[i]);
  }

  const RingArguments& arguments_;
  Ring ring_;
  Stages<Groups> stages_;
  int warp_;  // in its crew
  int step_;  // the next of this crew
  int row_count_;
  const char* rows_;  // where this lane reads them
  StripReader<T, F> reader_;
};

template <class T, Form F, int Groups>
__global__ void __launch_bounds__(kThreads, 1)
    resident(const __grid_constant__ ResidentArguments arguments) {
  tile::SharedMemory shared;
  const Stages<Groups> stages(shared, arguments.ring.stages);
  const Ring ring(shared, arguments.ring.stages);
  float* sums = shared.take<float>(arguments.sums);
  char* rows = shared.take<char>();
  // Lanes that touch the scales arrive one by one, as in the wgmma kernel.
  ring.initialise(F == Form::kHalf ? 1 : 1 + tile::kWarpSize, kMultipliers / ResidentShape::kCrews);
  __syncthreads();
  if (const int warp = tile::warp_index(); warp >= kWarps) {
    if (warp == kWarps) load_weights<F>(arguments.ring, ring, stages.lines);
    if (warp > kWarps && F != Form::kHalf) load_scales<F>(arguments.ring, ring, stages.scales);
    return;
  }

  const Units& units = arguments.ring.units;
  const int row_count = arguments.rows.count;
  Multiplier<T, F, Groups> multiplier(arguments, ring, stages, rows);
  UnitEpilogue<T> epilogue(arguments.outputs, units, row_count, threadIdx.x);
  arguments.rows.prefetch_gain();
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  arguments.rows.start_loading(rows);
#pragma unroll 1
  for (int first = arguments.ring.first_unit(); first < arguments.ring.end_unit();
       first += arguments.batch) {
    const int end = min(first + arguments.batch, arguments.ring.end_unit());
    epilogue.begin(first, end);
    if (first == arguments.ring.first_unit()) arguments.rows.finish_loading<T>(rows, sums);
    meet_multipliers();  // the rows are ready, and the last batch's sums have been read
#pragma unroll 1
    for (int strip = 0; strip < (end - first) * units.strips; ++strip) {
      multiplier.multiply(sums + strip * row_count * sums_pitch(kWarps));
    }
    meet_multipliers();
    epilogue.template finish<kWarps>(sums, row_count);
  }
}

using Kernel = void (*)(ResidentArguments);

template <class T>
Kernel kernel_for_form(const Problem& problem) {
  if (problem.form() == Form::kHalf) return resident<T, Form::kHalf, 1>;
  if (problem.form() == Form::kFp8) return resident<T, Form::kFp8, 1>;
  return ResidentShape::groups(problem) == 1 ? resident<T, Form::kU4, 1>
                                             : resident<T, Form::kU4, 4>;
}

Kernel kernel_for(const Problem& problem) {
  return problem.a.dtype == AICF_BF16 ? kernel_for_form<__nv_bfloat16>(problem)
                                      : kernel_for_form<__half>(problem);
}

RingArguments::Part part_of(const Problem& problem, int index) {
  const Part part = problem.part(index);
  const sdk::Matrix& weight = part.weight;
  RingArguments::Part result{{}, Scales(problem, index), static_cast<int>(weight.rows)};
  if (!weight.present()) return result;
  if (problem.is_tiled) {
    const int64_t lines = sdk::U4Tiles(1, problem.k()).bytes() / 128;
    result.load = load_of<StageLines>(
        weight, {sdk::ceil_div(weight.rows, Units::kRows), lines, 128}, {128 * lines, 128, 1},
        {1, static_cast<int>(std::min<int64_t>(lines, StageLines::kRows))});
  } else {
    result.load = load_by_lines<StageLines>(weight, Units::kWarps, Units::kRows);
  }
  return result;
}

}  // namespace

bool load_kernel(const sdk::Call& call, const Problem& problem, const ResidentShape& /*shape*/) {
  sdk::load_kernel(kernel_for(problem), call.device().shared_memory_per_block);
  return true;
}

void launch(const sdk::Call& call, const Problem& problem, const ResidentShape& shape) {
  const int blocks = shape.blocks(problem);
  const ResidentArguments arguments{
      .ring = {.parts = {part_of(problem, 0), part_of(problem, 1), part_of(problem, 2)},
               .units = Units(problem),
               .units_each = shape.units_each,
               .k = static_cast<int>(problem.k()),
               .steps = ResidentShape::steps(problem),
               .stages = shape.stages,
               .is_constant = problem.is_constant,
               .window = Window::size(call.device(), /*bytes_of_sm=*/34 << 10,
                                      blocks * ResidentShape::kStageBytes, shape.stages)},
      .rows = ResidentRows(problem),
      .outputs = UnitOutputs(problem),
      .batch = shape.batch(problem),
      .sums = shape.sums(problem)};
  sdk::launch_kernel(call, kernel_for(problem),
                     {.grid = unsigned(blocks),
                      .block = kThreads,
                      .shared_bytes = sdk::shared_bytes_to_spread(call.device(), blocks,
                                                                  shape.shared_bytes(problem)),
                      .overlap = true},
                     arguments);
}

}  // namespace aicf::quantized
