// Reductions, which read their input once and so keep none of it. Neighbouring threads always read
// neighbouring memory: along the axis if that is contiguous, and else across it.
//
//   along    ├─ lane 0 ─┼─ lane 1 ─┼─ ... ─┤ ──► group ──► one result
//   across   each thread sums a vector of columns down the axis ──► block ──► a line of results
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::engine {

/// Where a pass writes: f32 partial results, or the output. Results are few, so their type is
/// chosen at run time.
struct ReduceResults {
  enum class Type { kFloat, kHalf, kBfloat16 };

  void* data;
  Type type;
  float scale;

  AICF_DEVICE void write(int64_t offset, float total) const {
    if (type == Type::kFloat) tile::store_element(at<float>(offset), total * scale);
    if (type == Type::kHalf) tile::store_element(at<__half>(offset), total * scale);
    if (type == Type::kBfloat16) tile::store_element(at<__nv_bfloat16>(offset), total * scale);
  }

  /// Writes N results from `column` on, in the line that starts at `offset`.
  template <int N>
  AICF_DEVICE void write(int64_t offset, const ReduceLayout& layout, int64_t column,
                         const float (&totals)[N]) const {
    const auto values = tile::Vector<float, N>::of([&](int i) { return totals[i] * scale; });
    if (type == Type::kFloat) tile::store(line<float>(offset, layout), column, values);
    if (type == Type::kHalf) tile::store(line<__half>(offset, layout), column, values);
    if (type == Type::kBfloat16) tile::store(line<__nv_bfloat16>(offset, layout), column, values);
  }

 private:
  template <class T>
  AICF_DEVICE T* at(int64_t offset) const {
    return static_cast<T*>(data) + offset;
  }

  template <class T>
  AICF_DEVICE tile::Span<T> line(int64_t offset, const ReduceLayout& layout) const {
    return {at<T>(offset), layout.columns, layout.column_stride.of[1]};
  }
};

/// Calls `add` on the elements of `array` from `first` to `end` by `step`, where element i lies at
/// `i * stride`. Several loads are in flight.
template <class Element, class Add>
AICF_DEVICE void sweep(const Element* array, int64_t stride, int64_t first, int64_t end,
                       int64_t step, const Add& add) {
  const Element* address = array + first * stride;
#pragma unroll 1
  for (int64_t left = end - first; left > 0; left -= kReduceLoadsInFlight * step) {
    Element values[kReduceLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kReduceLoadsInFlight; ++i, address += step * stride) {
      if (i * step < left) values[i] = *address;
    }
    __syncwarp(__activemask());  // keeps the compiler from moving a load down to its use
#pragma unroll
    for (int i = 0; i < kReduceLoadsInFlight; ++i) {
      if (i * step < left) add(values[i]);
    }
  }
}

template <class Combine, class T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    reduce_along_kernel(const T* input, const ReduceResults results,
                        const __grid_constant__ ReduceLayout layout) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  using Frame = RowFrame<int64_t, kWidth>;
  using Vector = tile::Vector<T, kWidth>;
  const Combine combine;
  __shared__ uint4 scratch[kLaneScratchBytes / sizeof(uint4)];
  LaneGroup group(scratch);
  const auto [row, split] = layout.splits.divide(group.index());
  const auto start = layout.outer.offsets(row);
  const int64_t length = row < layout.outer.count ? layout.length : 0;
  input += start.of[0];
  const Frame frame = layout.stride == 1 ? Frame::of(length, tile::misalignment<kWidth>(input))
                                         : Frame::all_loose(length);
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  // The splits take turns along the row, so that together they sweep it from end to end.
  float total = Combine::identity();
  const int64_t lane = split * group.size() + group.lane();
  const int64_t lanes = layout.splits.value() * group.size();
  const auto* vectors = reinterpret_cast<const Vector*>(input + frame.head);
  sweep(vectors, 1, lane, frame.vectors, lanes,
        [&](const Vector& vector) { total = combine(total, tile::fold(combine, vector)); });
  const auto* elements = reinterpret_cast<const tile::Bits<T>*>(input);
  const auto add = [&](tile::Bits<T> bits) {
    total = combine(total, tile::Format<T>::widen(bits));
  };
  if (frame.vectors == 0) {
    sweep(elements, layout.stride, lane, length, lanes, add);
  } else {
#pragma unroll 1
    for (int64_t at = lane; at < frame.loose; at += lanes)
      add(elements[frame.position_of_loose(at)]);
  }

  total = group.combine(combine, total);
  if (group.lane() != 0 || row >= layout.outer.count) return;
  results.write(start.of[1] + split * layout.split_stride, total);
}

/// Folds the upper half of the threads along y onto the lower, until the first has all N results.
template <class Combine, int N>
AICF_DEVICE void combine_down(Combine combine, float (&values)[N]) {
  __shared__ float board[N][kMaxThreads];
  const unsigned slot = threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) {
#pragma unroll
      for (int i = 0; i < N; ++i) board[i][slot] = values[i];
    }
    __syncthreads();
    if (threadIdx.y < half) {
#pragma unroll
      for (int i = 0; i < N; ++i)
        values[i] = combine(values[i], board[i][slot + half * blockDim.x]);
    }
  }
}

template <class Combine, class T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    reduce_across_kernel(const T* input, const ReduceResults results,
                         const __grid_constant__ ReduceLayout layout) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  const Combine combine;
  const auto across = layout.column_blocks.divide(blockIdx.x);
  const auto [plane, split] = layout.splits.divide(across.quotient);
  const auto start = layout.outer.offsets(plane);
  const int64_t column = (int64_t{across.remainder} * blockDim.x + threadIdx.x) * kWidth;
  const int64_t lane = int64_t{split} * blockDim.y + threadIdx.y;
  const int64_t lanes = layout.splits.value() * blockDim.y;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  float totals[kWidth];
  for (float& total : totals) total = Combine::identity();
  const auto add = [&](const tile::Vector<T, kWidth>& vector) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) totals[i] = combine(totals[i], vector[i]);
  };
  const auto line = [&](int64_t at) {
    return tile::Span<const T>{input + start.of[0] + at * layout.stride, layout.columns,
                               layout.column_stride.of[0]};
  };
  if (line(0).stride == 1 && line(0).holds(column, kWidth) && layout.stride % kWidth == 0 &&
      tile::misalignment<kWidth>(line(0).data) == 0) {
    sweep(reinterpret_cast<const tile::Vector<T, kWidth>*>(line(0).data + column),
          layout.stride / kWidth, lane, layout.length, lanes, add);
  } else if (column < layout.columns) {
#pragma unroll 1
    for (int64_t at = lane; at < layout.length; at += lanes)
      add(tile::load<kWidth>(line(at), column));
  }

  combine_down(combine, totals);
  if (threadIdx.y != 0) return;
  results.write(start.of[1] + split * layout.split_stride, layout, column, totals);
}

}  // namespace aicf::engine
