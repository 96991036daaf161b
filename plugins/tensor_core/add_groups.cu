// The reduction kernel of split-K: adds the groups' f32 sums in a fixed order, and stores the
// result through the epilogue. Where quads are few, lanes share each, so that many loads are in
// flight.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/overlap.cuh>
#include <bit>

#include "kernels.hpp"
#include "quad.cuh"

namespace aicf::tensor_core {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    add_groups_kernel(const __grid_constant__ tile::GlobalMatrix sums,
                      const __grid_constant__ tile::GlobalMatrix out,
                      const __grid_constant__ Epilogue epilogue, int groups, uint32_t quads,
                      uint32_t quads_per_warp) {
  const uint32_t lane = threadIdx.x % tile::kWarpSize;
  const uint32_t warp = (blockIdx.x * kThreads + threadIdx.x) / tile::kWarpSize;
  const uint32_t index = min(warp * quads_per_warp + (lane & (quads_per_warp - 1)), quads - 1);
  const uint32_t quads_per_column = sdk::ceil_div(out.rows, 4);
  const uint32_t line = index / quads_per_column;
  const tile::Coordinate origin{int(index % quads_per_column * 4), int(line % out.columns),
                                int(line / out.columns)};
  Quads<1> quad{{}, origin, 0, out.columns, out};
  const int lanes_per_quad = tile::quotient(tile::kWarpSize, quads_per_warp);

  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();
#pragma unroll 8
  for (int group = tile::quotient(lane, quads_per_warp); group < groups; group += lanes_per_quad) {
    quad.add(0, *reinterpret_cast<const float4*>(sums.address<float>(
                    {origin.row, origin.column, origin.batch * groups + group})));
  }
  for (int distance = quads_per_warp; distance < tile::kWarpSize; distance *= 2) {
    for (float& value : quad.values) value += __shfl_xor_sync(~0U, value, distance);
  }
  if (lane >= quads_per_warp || warp * quads_per_warp + lane >= quads) return;
  epilogue(quad);
  quad.store();
}

}  // namespace

void load_add_groups() { sdk::load_kernel(add_groups_kernel); }

void add_groups(const sdk::Call& call, const GemmArguments& problem, int groups) {
  const sdk::Gemm& gemm = problem.gemm;
  const auto quads = static_cast<uint32_t>(sdk::ceil_div(gemm.m, 4) * gemm.n * gemm.batches);
  const auto threads = static_cast<uint32_t>(call.device().sm_count) * 2 * kThreads;
  const uint32_t lanes_per_quad =
      std::bit_floor(std::clamp<uint32_t>(threads / quads, 1, std::min(groups, 8)));
  sdk::launch_kernel(
      call, add_groups_kernel,
      {.grid = sdk::ceil_div(quads, kThreads / lanes_per_quad), .block = kThreads, .overlap = true},
      tile::global_matrix(problem.partial_sums(groups)), tile::global_matrix(gemm.out),
      Epilogue::of(gemm), groups, quads, tile::kWarpSize / lanes_per_quad);
}

}  // namespace aicf::tensor_core
