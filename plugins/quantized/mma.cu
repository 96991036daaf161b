// Few rows, so the weights' bytes are all that counts. It needs sm_80.
//
// The weights are mma.sync's left factor, and up to 32 rows its right one. Each warp streams its
// own share of 32 weight rows, and the shares' sums meet in shared memory, within a block or a
// cluster.
//
//   weights, rows ──cp.async──► a warp's ring ──widen──► mma.sync ──scale──► sums ─► epilogue
#include <aicf/sdk/placement.hpp>

#include "kernels.hpp"
#include "mma_walk.cuh"
#include "run_table.cuh"

namespace aicf::quantized {
namespace {

template <class T, Form F, int Groups, int Octets>
__global__ void __launch_bounds__(MmaShape::most_warps(F, 8 * Octets, Groups) * tile::kWarpSize, 1)
    few_rows(const __grid_constant__ MmaArguments arguments) {
  char* memory = tile::SharedMemory().take<char>();
  auto* teams = reinterpret_cast<tile::Barrier*>(memory);
  auto* table = reinterpret_cast<RunStart*>(teams + arguments.shape.k_warps);
  memory += arguments.front_bytes;
  if (threadIdx.x < arguments.shape.k_warps) {
    teams[threadIdx.x].initialise(arguments.shape.row_warps * tile::kWarpSize);
  }
  __syncthreads();
  const int splits = arguments.shape.splits;
  const int index = blockIdx.x >> log2_of(splits);
  const int split = blockIdx.x & (splits - 1);
  if (arguments.jobs.experts != 0) {
    tile::wait_for_earlier_kernels();
    fill_run_table(arguments.jobs, table);
    if (index >= arguments.jobs.count(table)) return;
  }
  const Job job = arguments.jobs.at(index, table);
  Walk<T, F, Groups, Octets> walk(arguments, job, split, memory);
  if (arguments.jobs.has_weights(job)) walk.begin();
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  if (arguments.jobs.has_weights(job)) walk.run(teams);
  const MmaShape& shape = arguments.shape;
  const PartialSums sums{.first = reinterpret_cast<float*>(memory),
                         .pitch = shape.sums_pitch(),
                         .unit = MmaShape::kWarpRows,
                         .parts = shape.k_warps,
                         .part_size = arguments.kept_rows * shape.sums_pitch(),
                         .splits = splits};
  __syncthreads();
  walk.store_sums(sums);
  __syncthreads();
  sums.finish<1>(arguments.epilogue, arguments.jobs, job, split, blockDim.x);
}

using Kernel = void (*)(MmaArguments);

template <class T, Form F, int Groups>
Kernel kernel_for_rows(int rows) {
  return rows == 8    ? few_rows<T, F, Groups, 1>
         : rows == 16 ? few_rows<T, F, Groups, 2>
                      : few_rows<T, F, Groups, 4>;
}

template <class T>
Kernel kernel_for(const Problem& problem, int rows) {
  if (problem.form() == Form::kHalf) return few_rows<T, Form::kHalf, 1, 4>;
  if (problem.form() == Form::kFp8) return kernel_for_rows<T, Form::kFp8, 1>(rows);
  return problem.has_groups_of(128) ? kernel_for_rows<T, Form::kU4, 1>(rows)
                                    : kernel_for_rows<T, Form::kU4, 4>(rows);
}

Kernel kernel_for(const Problem& problem, const MmaShape& shape) {
  return problem.a.dtype == AICF_BF16 ? kernel_for<__nv_bfloat16>(problem, shape.tile_rows)
                                      : kernel_for<__half>(problem, shape.tile_rows);
}

int blocks_of(const Problem& problem, const MmaShape& shape) {
  const Jobs jobs = shape.jobs(problem);
  return jobs.most_tiles * jobs.blocks * shape.splits;
}

sdk::LaunchShape launch_shape(const sdk::Call& call, const Problem& problem,
                              const MmaShape& shape) {
  const int blocks = blocks_of(problem, shape);
  const int spread_over =
      shape.splits > 2 ? blocks * 10 / 9 : blocks;  // as such clusters leave SMs unused
  return {unsigned(blocks), unsigned(shape.warps() * tile::kWarpSize),
          sdk::shared_bytes_to_spread(call.device(), spread_over, shape.shared_bytes(problem)),
          unsigned(shape.splits), /*overlap=*/true};
}

/// Of each line. With more in all, the last loads of the kernel before this one queue behind them.
int early_bytes(const Problem& problem, const MmaShape& shape) {
  constexpr int64_t kInAll = 4 << 20;
  if (problem.experts() != 0) return 0;  // the weights are not known before the wait
  const int64_t step_bytes = problem.is_tiled ? 1024 : 128;
  const int64_t lines = int64_t{blocks_of(problem, shape)} * shape.weight_rows() /
                        (problem.is_tiled ? sdk::U4Tiles::kRows : 1);
  return static_cast<int>(step_bytes *
                          std::min<int64_t>(shape.steps(problem) * shape.k_warps,
                                            sdk::ceil_div(kInAll, lines * step_bytes)));
}

}  // namespace

bool load_kernel(const sdk::Call& call, const Problem& problem, const MmaShape& shape) {
  const Kernel kernel = kernel_for(problem, shape);
  sdk::load_kernel(kernel, call.device().shared_memory_per_block);
  return shape.splits == 1 || (sdk::is_compiled_for_sm_90(kernel, call.device()) &&
                               sdk::fits_cluster(kernel, launch_shape(call, problem, shape)));
}

void launch(const sdk::Call& call, const Problem& problem, const MmaShape& shape) {
  const sdk::LaunchShape grid = launch_shape(call, problem, shape);
  const int rows_at_once = shape.row_warps * tile::kWarpSize * 8 / MmaShape::depth(problem.form());
  const MmaArguments arguments{
      .shape = shape,
      .jobs = shape.jobs(problem),
      .weights = WeightLines(problem),
      .scales = {Scales(problem, 0), Scales(problem, 1), Scales(problem, 2)},
      .a = static_cast<const char*>(problem.a.data),
      .a_stride = 2 * problem.a.row_stride,
      .rows_at_once = rows_at_once,
      .turn_bytes = 2 * problem.a.row_stride * rows_at_once,
      .k = static_cast<int>(problem.k()),
      .steps = shape.steps(problem),
      .stage_bytes = shape.stage_bytes(problem),
      .kept_rows = shape.kept_rows(problem),
      .front_bytes = shape.front_bytes(problem),
      .early_bytes = early_bytes(problem, shape),
      .is_constant = problem.is_constant,
      .epilogue = Epilogue(problem)};
  sdk::launch_kernel(call, kernel_for(problem, shape), grid, arguments);
}

}  // namespace aicf::quantized
