// GEMM: a block for each 64 x 64 tile of the output, and 4 x 4 of its elements for each thread.
// Slices of a and b pass through shared memory, so that dtypes and strides stay out of the inner
// loop. Every element adds its products in the order of k.
#pragma once

#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/gemm.hpp>

#include "operand.cuh"

namespace aicf::naive {

constexpr int kTile = 64;
constexpr int kSlice = 16;  // along k
constexpr int kThreadsPerSide = 16;
constexpr int kPerThread = kTile / kThreadsPerSide;
constexpr int kGemmThreads = kThreadsPerSide * kThreadsPerSide;

template <class T>
using Slice = T[kSlice][kTile + 1];  // the padding spreads a column over the banks

struct Position {
  int64_t batch, row, column;
};

__device__ inline int64_t offset_in(const sdk::Matrix& matrix, Position at) {
  return at.batch * matrix.batch_stride + at.row * matrix.row_stride +
         at.column * matrix.column_stride;
}

template <class T>
__device__ T load(const sdk::Matrix& matrix, Position at) {
  return Operand{matrix.data, matrix.dtype}.load<T>(offset_in(matrix, at));
}

/// One side of a tile: up to kTile rows of a, or columns of b. `read(lane, k)` gives an element.
template <class Read>
struct Factor {
  int64_t lanes;
  bool k_is_contiguous;
  Read read;
};

template <class Read>
__device__ Factor<Read> factor(int64_t lanes, int64_t k_stride, Read read) {
  return {lanes, k_stride == 1, read};
}

/// Copies a slice, with zeros past the factor's edges.
template <class T, class Read>
__device__ void load_slice(const Factor<Read>& from, int64_t first_k, int64_t depth,
                           Slice<T>& slice) {
  const bool k_is_contiguous = from.k_is_contiguous;
#pragma unroll 1
  for (int i = static_cast<int>(threadIdx.x); i < kSlice * kTile; i += kGemmThreads) {
    const int k = k_is_contiguous ? i % kSlice : i / kTile;
    const int lane = k_is_contiguous ? i / kSlice : i % kTile;
    slice[k][lane] = first_k + k < depth && lane < from.lanes ? from.read(lane, first_k + k) : 0;
  }
}

template <class T>
__device__ __noinline__ void finish(const sdk::Gemm& gemm, Position at, T sum) {
  auto scale = static_cast<T>(gemm.attr.alpha);
  if (gemm.a_scale.dtype != AICF_DTYPE_NONE) scale *= load<T>(gemm.a_scale, at);
  if (gemm.b_scale.dtype != AICF_DTYPE_NONE) scale *= load<T>(gemm.b_scale, at);
  T value = scale * sum;
  if (gemm.c.dtype != AICF_DTYPE_NONE && gemm.attr.beta != 0) {
    value += static_cast<T>(gemm.attr.beta) * load<T>(gemm.c, at);
  }
  if (gemm.bias.dtype != AICF_DTYPE_NONE) value += load<T>(gemm.bias, at);
  Operand{gemm.out.data, gemm.out.dtype}.store(offset_in(gemm.out, at),
                                               sdk::activate(gemm.attr.activation, value));
}

/// Calls `write(row, column, sum)` for each element of the tile that lies within both factors.
template <class T, class A, class B, class Write>
__device__ void multiply_tile(const A& a, const B& b, int64_t depth, Write write) {
  __shared__ Slice<T> a_shared;
  __shared__ Slice<T> b_shared;
  const int row = static_cast<int>(threadIdx.x) / kThreadsPerSide;
  const int column = static_cast<int>(threadIdx.x) % kThreadsPerSide;
  T sums[kPerThread][kPerThread] = {};
  for (int64_t first_k = 0; first_k < depth; first_k += kSlice) {
    load_slice<T>(a, first_k, depth, a_shared);
    load_slice<T>(b, first_k, depth, b_shared);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < kSlice; ++k) {
      for (int i = 0; i < kPerThread; ++i) {
        for (int j = 0; j < kPerThread; ++j) {
          sums[i][j] = fma(a_shared[k][row + i * kThreadsPerSide],
                           b_shared[k][column + j * kThreadsPerSide], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < kPerThread; ++i) {
    for (int j = 0; j < kPerThread; ++j) {
      const int own_row = row + i * kThreadsPerSide;
      const int own_column = column + j * kThreadsPerSide;
      if (own_row < a.lanes && own_column < b.lanes) write(own_row, own_column, sums[i][j]);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kGemmThreads) multiply(const __grid_constant__ sdk::Gemm gemm) {
  const int64_t down = sdk::ceil_div(gemm.m, kTile);
  const int64_t across = sdk::ceil_div(gemm.n, kTile);
  for (int64_t tile = blockIdx.x; tile < gemm.batches * down * across; tile += gridDim.x) {
    const int64_t batch = tile / across / down;
    const int64_t row = tile / across % down * kTile;
    const int64_t column = tile % across * kTile;
    const auto a = [&](int i, int64_t k) { return load<T>(gemm.a, {batch, row + i, k}); };
    const auto b = [&](int j, int64_t k) { return load<T>(gemm.b, {batch, k, column + j}); };
    multiply_tile<T>(factor(gemm.m - row, gemm.a.column_stride, a),
                     factor(gemm.n - column, gemm.b.row_stride, b), gemm.k,
                     [&](int i, int j, T sum) { finish(gemm, {batch, row + i, column + j}, sum); });
  }
}

class Gemm : public Fallback<decltype(multiply<float>)> {
 public:
  Gemm() : Fallback(multiply<float>, multiply<double>) {}

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm(call, group);
      groups = gemm.groups;
      const int64_t tiles =
          gemm.batches * sdk::ceil_div(gemm.m, kTile) * sdk::ceil_div(gemm.n, kTile);
      sdk::launch_kernel(call, kernel(call), {grid_for(tiles), kGemmThreads}, gemm);
    }
  }
};

}  // namespace aicf::naive
