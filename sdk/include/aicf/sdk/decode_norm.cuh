// aicf.norm on a GPU, as a kernel that any variant may enqueue. A block takes a row. Each thread
// loads a vector of x, the gain and the residual at once, so that a row of up to 16 KiB waits for
// memory only once.
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/engine/launch.cuh>
#include <aicf/sdk/decode_step.hpp>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::sdk::decode {

template <class T>
AICF_DEVICE tile::Span<T> span_of(const Matrix& matrix, int64_t row) {
  return {row_of<T>(matrix, row), matrix.columns, matrix.column_stride};
}

constexpr int kMostThreads = 1024;

/// Enough for one item each, in whole warps.
inline unsigned threads_for(int64_t items) {
  return static_cast<unsigned>(std::clamp<int64_t>(round_up(items, 32), 32, kMostThreads));
}

namespace detail {

/// For all threads of a block, once.
AICF_DEVICE float sum_of_block(float value) {
  __shared__ float of_warps[kMostThreads / 32];
  const unsigned lane = threadIdx.x % 32;
  value = engine::combine_lanes(engine::Sum(), value);
  if (lane == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  return engine::combine_lanes(engine::Sum(), lane < blockDim.x / 32 ? of_warps[lane] : 0);
}

/// `Whole`: every row is made of aligned vectors.
template <class T, bool Whole>
__global__ void __launch_bounds__(kMostThreads) norm_rows(const __grid_constant__ Norm norm) {
  constexpr int kWidth = 16 / sizeof(T);
  using Vector = tile::Vector<T, kWidth>;
  const int64_t length = norm.x.columns;
  const int64_t first = threadIdx.x * kWidth;
  const int64_t step = blockDim.x * kWidth;
  const bool has_residual = norm.residual.dtype != AICF_DTYPE_NONE;
  const auto load = [&](const Matrix& matrix, int64_t at) {
    const auto row = span_of<const T>(matrix, blockIdx.x);
    if constexpr (!Whole) return tile::gather<kWidth>(row, at);
    return at < length ? tile::load_aligned<kWidth>(row.data + at) : Vector{};
  };
  const auto squares_of = [](const Vector& x) {
    return tile::fold(engine::Sum(), tile::map([](float value) { return value * value; }, x));
  };

  tile::let_next_kernel_start();
  if (first < length) {
    tile::prefetch(row_of<T>(norm.gain.values, 0) + first * norm.gain.values.column_stride);
  }
  tile::wait_for_earlier_kernels();
  Vector x = load(norm.x, first);
  Vector gain = load(norm.gain.values, first);
  Vector residual = has_residual ? load(norm.residual, first) : Vector{};
  float squares = squares_of(x);
#pragma unroll 1
  for (int64_t at = first + step; at < length; at += step) squares += squares_of(load(norm.x, at));
  squares = sum_of_block(squares);
  const float scale = rsqrtf(__fdividef(squares, static_cast<float>(length)) + norm.gain.eps);

  const auto normed = [&](float value, float factor, float addend) {
    return fmaf(value * scale, norm.gain.offset + factor, addend);
  };
  const auto out = span_of<T>(norm.out, blockIdx.x);
#pragma unroll 1
  for (int64_t at = first; at < length; at += step) {
    if (at != first) {
      x = load(norm.x, at);
      gain = load(norm.gain.values, at);
      if (has_residual) residual = load(norm.residual, at);
    }
    const auto result = tile::map(normed, x, gain, residual);
    if constexpr (Whole) {
      tile::store_aligned(out.data + at, tile::rounded_to<T>(result));
    } else {
      tile::store(out, at, result);
    }
  }
}

}  // namespace detail

/// For `prepare`. T is float, __half or __nv_bfloat16.
template <class T>
void load_norm() {
  load_kernel(detail::norm_rows<T, true>);
  load_kernel(detail::norm_rows<T, false>);
}

/// On the call's stream. The next kernel may start before this one has its inputs.
template <class T>
void launch_norm(const Call& call, const Norm& norm) {
  constexpr int kWidth = 16 / sizeof(T);
  if (norm.x.rows == 0 || norm.x.columns == 0) return;
  const bool is_whole = norm.x.columns % kWidth == 0 && norm.x.rows_aligned_to(16) &&
                        norm.gain.values.rows_aligned_to(16) && norm.out.rows_aligned_to(16) &&
                        norm.residual.rows_aligned_to(16);
  launch_kernel(call, is_whole ? detail::norm_rows<T, true> : detail::norm_rows<T, false>,
                {.grid = engine::grid_of(norm.x.rows),
                 .block = threads_for(ceil_div(norm.x.columns, kWidth)),
                 .overlap = true},
                norm);
}

}  // namespace aicf::sdk::decode
