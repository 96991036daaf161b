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

  /// Calls `visit` with `data` as a pointer to its type.
  template <class Visitor>
  AICF_DEVICE void with_data(const Visitor& visit) const {
    if (type == Type::kFloat) visit(static_cast<float*>(data));
    if (type == Type::kHalf) visit(static_cast<__half*>(data));
    if (type == Type::kBfloat16) visit(static_cast<__nv_bfloat16*>(data));
  }
};

template <class Combine, class T>
__global__ void __launch_bounds__(kMaxThreads)
    reduce_along_kernel(const T* input, const ReduceResults results,
                        const __grid_constant__ ReduceLayout layout) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  using Frame = RowFrame<int64_t, kWidth>;
  const Combine combine;
  LaneGroup group;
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
  const int turn = group.size() * kReduceLoadsInFlight;
#pragma unroll 1
  for (int64_t first = split * turn + group.lane(); first < frame.vectors;
       first += layout.splits.value() * turn) {
    tile::Vector<T, kWidth> vectors[kReduceLoadsInFlight];
#pragma unroll
    for (int v = 0; v < kReduceLoadsInFlight; ++v) {
      const int64_t vector = first + v * group.size();
      vectors[v] = vector < frame.vectors
                       ? tile::load_aligned<kWidth>(input + frame.start_of_vector(vector))
                       : tile::Vector<T, kWidth>::of([](int) { return Combine::identity(); });
    }
#pragma unroll
    for (const auto& vector : vectors) total = combine(total, tile::fold(combine, vector));
  }
#pragma unroll 4
  for (int64_t element = split * group.size() + group.lane(); element < frame.loose;
       element += layout.splits.value() * group.size()) {
    const int64_t offset = frame.position_of_loose(element) * layout.stride;
    total = combine(total, tile::load_element(input + offset));
  }

  total = group.combine(combine, total);
  if (group.lane() != 0 || row >= layout.outer.count) return;
  const int64_t offset = start.of[1] + split * layout.split_stride;
  results.with_data([&](auto* data) { tile::store_element(data + offset, total * results.scale); });
}

template <class Combine, class T>
__global__ void __launch_bounds__(kMaxThreads)
    reduce_across_kernel(const T* input, const ReduceResults results,
                         const __grid_constant__ ReduceLayout layout) {
  constexpr int kWidth = kVectorBytes / sizeof(T);
  const Combine combine;
  const ColumnGroup group;
  const auto across = layout.column_blocks.divide(blockIdx.x);
  const auto [plane, split] = layout.splits.divide(across.quotient);
  const auto start = layout.outer.offsets(plane);
  const int64_t column = (across.remainder * blockDim.x + threadIdx.x) * kWidth;
  const int64_t step = layout.splits.value() * group.size();
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  float totals[kWidth];
  for (float& total : totals) total = Combine::identity();
#pragma unroll 1
  for (int64_t first = split * group.size() + group.lane(); first < layout.length;
       first += kReduceLoadsInFlight * step) {
    tile::Vector<T, kWidth> vectors[kReduceLoadsInFlight];
#pragma unroll
    for (int v = 0; v < kReduceLoadsInFlight; ++v) {
      const tile::Span<const T> line{input + start.of[0] + (first + v * step) * layout.stride,
                                     layout.columns, layout.column_stride.of[0]};
      vectors[v] = first + v * step < layout.length
                       ? tile::load_or_gather<kWidth>(line, column)
                       : tile::Vector<T, kWidth>::of([](int) { return Combine::identity(); });
    }
#pragma unroll
    for (const auto& vector : vectors) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) totals[i] = combine(totals[i], vector[i]);
    }
  }

  group.combine_into_first(combine, totals);
  if (group.lane() != 0) return;
  const auto values =
      tile::Vector<float, kWidth>::of([&](int i) { return totals[i] * results.scale; });
  const int64_t offset = start.of[1] + split * layout.split_stride;
  results.with_data([&]<class Out>(Out* data) {
    tile::store(tile::Span<Out>{data + offset, layout.columns, layout.column_stride.of[1]}, column,
                values);
  });
}

}  // namespace aicf::engine
