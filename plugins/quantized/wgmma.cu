// Any count of rows, on Hopper. One block stays on each SM and takes job after job.
//
// The weights are wgmma's left factor, and the rows of a its right one. So quantised weights can be
// widened in registers, and the instruction's width can follow the rows that an expert has. Only
// when a is fp8 too is it the other way round.
//
//   weights, rows ──TMA──► stages ──widen──► wgmma ──► sums ──turn around──► epilogue
//   scales ──producer warps──┘
#include <aicf/sdk/placement.hpp>
#include <numeric>

#include "kernels.hpp"
#include "loads.hpp"
#include "run_table.cuh"
#include "wgmma_blocks.cuh"
#include "wgmma_consumer.cuh"
#include "wgmma_producer.cuh"

namespace aicf::quantized {
namespace {

constexpr int kThreads = (kConsumers + 1) * tile::kWarpgroupSize;
constexpr int kMostStages = 32;

template <class T, Form F>
__global__ void __launch_bounds__(kThreads, 1)
    any_rows(const __grid_constant__ WgmmaArguments arguments) {
  tile::SharedMemory shared;
  char* stages = shared.take<char>(arguments.stages * arguments.stage_bytes);
  auto* turnarounds = shared.take<Turnaround>(kConsumers);
  auto* barriers = shared.take<StageBarriers>(arguments.stages);
  auto* table = shared.take<RunStart>();
  if (threadIdx.x < arguments.stages) {
    barriers[threadIdx.x].initialise(F, arguments.is_paired);
    tile::Barrier::publish();
  } else if (threadIdx.x == kThreads - 1) {
    arguments.weights.map.prefetch();
    arguments.a.map.prefetch();
  }
  __syncthreads();
  if (arguments.is_paired) tile::meet_cluster();
  // Without ends to read, only the producers wait. The consumers wait for them.
  if (arguments.jobs.experts != 0) tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  fill_run_table(arguments.jobs, table);
  if (tile::warpgroup_index() == kConsumers) {
    tile::give_up_registers<kProducerRegisters<F>>();
    Producer<T, F>(arguments, stages, barriers).run(table);
  } else {
    tile::take_more_registers<kConsumers, kProducerRegisters<F>>();
    std::conditional_t<F == Form::kBothFp8, BlockConsumer, Consumer<T, F>>(arguments, stages,
                                                                           barriers)
        .run(table, turnarounds);
    if (arguments.is_paired) tile::meet_cluster();  // the other block may still give back stages
  }
}

/// Gated, one box takes a consumer's gates and their partners.
template <class Tile>
tile::TensorLoad<5> load_of_weights(const Problem& problem, const WgmmaShape& shape) {
  const sdk::Matrix& weight = problem.weight;
  const int halves = problem.is_gated ? 2 : 1;
  if (!problem.is_tiled) {
    return load_of<Tile>(
        weight, {weight.batches, halves, problem.n(), 1, problem.k()},
        {weight.batch_stride, problem.n() * weight.row_stride, weight.row_stride, 0, 1},
        {1, halves, shape.weight_rows / WgmmaShape::weight_boxes(problem.form()) / halves, 1});
  }
  const int64_t strips = sdk::ceil_div(problem.n(), sdk::U4Tiles::kRows);
  const int64_t strip_bytes = sdk::U4Tiles(1, problem.k()).bytes();
  return load_of<Tile>(weight, {weight.batches, halves, strips, strip_bytes / 128, 128},
                       {expert_bytes(problem), strips * strip_bytes, strip_bytes, 128, 1},
                       {1, halves, 4 / halves, 4});
}

sdk::LaunchShape launch_shape(const sdk::Call& call, const Jobs& jobs, const WgmmaShape& shape) {
  const unsigned count = jobs.most_tiles * jobs.blocks;
  const unsigned clusters =
      shape.splits > 1 ? count : std::min<unsigned>(count, call.device().sm_count / shape.sharers);
  return {clusters * shape.cluster_size(), kThreads, tile::kMaxSharedBytes,
          unsigned(shape.cluster_size()), /*overlap=*/true};
}

/// Filling rows past the edge with zeros is slower than leaving them as they are.
int rows_in_box(const Jobs& jobs, const WgmmaShape& shape) {
  const int share = shape.tile_rows / shape.sharers;
  if (jobs.experts == 0)
    return std::min(share, sdk::round_up(sdk::ceil_div(jobs.m, shape.sharers), 8));
  return share % 64 == 0 && jobs.m >= 64 * jobs.experts ? 64 : std::gcd(share, 32);
}

template <class T, Form F>
void launch_as(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape) {
  using Contents = Stage<T, F>;
  const Jobs jobs = shape.jobs(problem);
  const int weight_bytes = sizeof(Contents::weights) * shape.weight_rows / WgmmaShape::kWeightRows;
  const int stage_bytes = sizeof(Contents::scales) + weight_bytes + shape.tile_rows * 128;
  const int room = tile::kMaxSharedBytes - kConsumers * sizeof(Turnaround) - jobs.table_bytes();
  static_assert(kProducerWarps * (sizeof(Contents) + sizeof(typename Contents::Rows) +
                                  sizeof(StageBarriers)) +
                        kConsumers * sizeof(Turnaround) + (kMostExperts + 2) * sizeof(RunStart) <=
                    tile::kMaxSharedBytes,
                "each producer warp needs a stage");
  const int box_rows = rows_in_box(jobs, shape);
  const Epilogue epilogue(problem);
  const WgmmaArguments arguments{
      .weights = load_of_weights<typename Contents::Weights>(problem, shape),
      .a = load_of<typename Contents::Rows>(problem.a, {problem.m(), problem.k()},
                                            {problem.a.row_stride, 1}, {box_rows}),
      .jobs = jobs,
      .scales = Scales(problem),
      .a_scales = Scales(problem.a_scales, {}, problem.group, 1),
      .steps = shape.steps(problem),
      .splits = shape.splits,
      .is_paired = shape.sharers > 1,
      .own_columns = jobs.block_columns / shape.sharers,
      .weight_rows = shape.weight_rows,
      .weight_bytes = weight_bytes,
      .box_rows = box_rows,
      .stages = std::min<int>(kMostStages, room / (stage_bytes + sizeof(StageBarriers))),
      .stage_bytes = stage_bytes,
      .is_plain = problem.out.dtype == tile::dtype_of<T>() && problem.out.rows_aligned_to(16) &&
                  problem.n() % 8 == 0 && epilogue.is_bare,
      .epilogue = epilogue};
  sdk::launch_kernel(call, any_rows<T, F>, launch_shape(call, jobs, shape), arguments);
}

struct Kernel {
  void (*function)(WgmmaArguments);
  void (*launch)(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape);
};

template <class T, Form F>
constexpr Kernel kKernel{any_rows<T, F>, launch_as<T, F>};

template <class T>
Kernel kernel_for(Form form) {
  if (form == Form::kHalf) return kKernel<T, Form::kHalf>;
  return form == Form::kU4 ? kKernel<T, Form::kU4> : kKernel<T, Form::kFp8>;
}

Kernel kernel_for(const Problem& problem) {
  if (problem.form() == Form::kBothFp8) return kKernel<__nv_bfloat16, Form::kBothFp8>;
  return problem.a.dtype == AICF_BF16 ? kernel_for<__nv_bfloat16>(problem.form())
                                      : kernel_for<__half>(problem.form());
}

}  // namespace

bool load_kernel(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape) {
  const auto kernel = kernel_for(problem).function;
  sdk::load_kernel(kernel, tile::kMaxSharedBytes);
  return shape.cluster_size() == 1 ||
         sdk::fits_cluster(kernel, launch_shape(call, shape.jobs(problem), shape));
}

void launch(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape) {
  kernel_for(problem).launch(call, problem, shape);
}

}  // namespace aicf::quantized
