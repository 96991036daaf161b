// What sum.cu and softmax.cu share: a block of THREADS threads works on one row.
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/tile/vector.cuh>

namespace engine = aicf::engine;
namespace tile = aicf::tile;

constexpr int kWidth = 16 / sizeof(T);  // the elements in one load

template <class Element>
__device__ tile::Span<Element> own_row(Element* data, int64_t row_stride, int64_t columns) {
  return {data + blockIdx.x * row_stride, columns};
}

/// Calls `visit(at, values)` for this thread's vectors of a row. Past its end, values are
/// `padding`.
template <class Visitor>
__device__ void for_each_vector(tile::Span<const T> row, float padding, Visitor visit) {
  for (int64_t at = threadIdx.x * kWidth; at < row.length; at += THREADS * kWidth) {
    const auto loaded = tile::load_or_gather<kWidth>(row, at);
    visit(at, tile::Vector<float, kWidth>::of(
                  [&](int i) { return at + i < row.length ? loaded[i] : padding; }));
  }
}

/// Combines one value from each thread, in a fixed order.
__device__ engine::LaneGroup whole_block() {
  static_assert(THREADS <= engine::kMaxRowThreads);
  __shared__ alignas(16) char scratch[engine::kLaneScratchBytes];
  return engine::LaneGroup(scratch);
}
