// Copies factors that TMA cannot load, with odd addresses or strides, into padded rows in the
// workspace. One launch copies both. Each thread writes whole 16-byte chunks.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/convert_fp8.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

#include "kernels.hpp"

namespace aicf::tensor_core {
namespace {

constexpr int kThreads = 256;
constexpr int kChunksPerThread = 4;

/// A block copies a rectangle of chunks, 2^width_log wide. Where the source is not contiguous along
/// rows it is narrow, so that neighbouring threads read neighbouring rows.
struct Copy {
  sdk::Matrix source;
  sdk::Matrix target;
  int width_log = 0;
  uint32_t blocks_across = 1;
  uint32_t blocks_down = 1;
  uint32_t blocks = 0;
};

Copy plan_copy(const sdk::Matrix& source, const Factor& factor) {
  if (!factor.repacked) return {};
  const bool by_rows = factor.order == tile::Order::kRowMajor;
  Copy copy{by_rows ? source : source.transposed(),
            by_rows ? factor.matrix : factor.matrix.transposed()};
  const int64_t chunks = sdk::ceil_div(copy.target.columns * sdk::dtype_size(source.dtype), 16);
  const int widest = copy.source.row_major() ? (copy.target.rows < 32 ? 8 : 5) : 1;
  while (copy.width_log < widest && (1 << copy.width_log) < chunks) ++copy.width_log;
  copy.blocks_across = sdk::ceil_div(chunks, 1 << copy.width_log);
  copy.blocks_down = sdk::ceil_div(copy.target.rows, kThreads * kChunksPerThread >> copy.width_log);
  copy.blocks = copy.blocks_across * copy.blocks_down * copy.target.batches;
  return copy;
}

/// `T` stands for any type of its size: bits are moved, never converted.
template <class T>
AICF_DEVICE void copy_rectangle(const Copy& copy, uint32_t block) {
  constexpr int kChunk = 16 / sizeof(T);
  const auto& [source, target, width_log, blocks_across, blocks_down, blocks] = copy;
  const int rows_at_once = kThreads >> width_log;
  const int64_t batch = block / blocks_across / blocks_down;
  const int64_t first_row =
      int64_t{block / blocks_across % blocks_down} * rows_at_once * kChunksPerThread +
      (threadIdx.x >> width_log);
  const int64_t column =
      ((int64_t{block % blocks_across} << width_log) + threadIdx.x % (1 << width_log)) * kChunk;
  const T* from = static_cast<const T*>(source.data) + batch * source.batch_stride;
  T* to = static_cast<T*>(target.data) + batch * target.batch_stride + column;

  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
  if (column >= target.columns) return;
  tile::PendingLoad<T, kChunk> loads[kChunksPerThread];
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int64_t row = first_row + i * rows_at_once;
    if (row < target.rows)
      loads[i].start({from + row * source.row_stride, source.columns, source.column_stride},
                     column);
  }
#pragma unroll
  for (int i = 0; i < kChunksPerThread; ++i) {
    const int64_t row = first_row + i * rows_at_once;
    if (row < target.rows) tile::store_aligned(to + row * target.row_stride, loads[i].finish());
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    repack_kernel(const __grid_constant__ Copy a, const __grid_constant__ Copy b) {
  const bool is_a = blockIdx.x < a.blocks;
  copy_rectangle<T>(is_a ? a : b, is_a ? blockIdx.x : blockIdx.x - a.blocks);
}

auto kernel_for(int element_size) {
  if (element_size == 4) return repack_kernel<float>;
  return element_size == 2 ? repack_kernel<__half> : repack_kernel<__nv_fp8_e4m3>;
}

}  // namespace

void load_repack() {
  for (const int element_size : {1, 2, 4}) sdk::load_kernel(kernel_for(element_size));
}

void repack(const sdk::Call& call, const GemmArguments& problem) {
  if (problem.repacked_bytes == 0) return;
  const Copy a = plan_copy(problem.gemm.a, problem.a);
  const Copy b = plan_copy(problem.gemm.b, problem.b);
  sdk::launch_kernel(call, kernel_for(sdk::dtype_size(problem.gemm.a.dtype)),
                     {.grid = a.blocks + b.blocks, .block = kThreads, .overlap = true}, a, b);
}

}  // namespace aicf::tensor_core
