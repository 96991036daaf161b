// The three elementwise kernels. In each, a thread starts all its loads before it waits for one,
// computes in f32, and stores whole aligned vectors except at the edges.
//
//   dense   global ──────────────────────────────► function ──► global
//   runs    global ──shift, repeat or gather─────► function ──► global
//   tiles   global ──► swizzled shared tile ──turn──► function ──► global
#pragma once

#include <aicf/engine/elementwise_layout.hpp>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::engine {

/// A function of `Function::kInputs` floats, bound to its operands.
template <class Function, class OutType, class InType>
struct ElementwiseOp {
  using Out = OutType;
  using In = InType;
  static constexpr int kInputs = Function::kInputs;
  static constexpr int kOperands = kInputs + 1;
  static constexpr ElementwiseConfig kConfig{sizeof(Out), sizeof(In), kInputs};
  static constexpr int kWidth = kConfig.width;
  using InVector = tile::Vector<In, kWidth>;

  Function function;
  Out* out;
  const In* inputs[kInputs];

  template <class... Taken>
  AICF_DEVICE tile::Vector<float, kWidth> operator()(const InVector (&vectors)[kInputs],
                                                     const Taken&... taken) const {
    if constexpr (sizeof...(Taken) == kInputs) {
      return tile::map(function, taken...);
    } else {
      return (*this)(vectors, taken..., vectors[sizeof...(Taken)]);
    }
  }
};

template <class Op>
__global__ void dense_kernel(const Op op, const int64_t length) {
  constexpr int kVectors = Op::kConfig.dense_vectors;
  const int step = blockDim.x * Op::kWidth;
  const int64_t first = int64_t{blockIdx.x} * (kVectors * step) + threadIdx.x * Op::kWidth;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  typename Op::InVector vectors[kVectors][Op::kInputs];
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) {
      const tile::Span<const typename Op::In> input{op.inputs[i], length};
      vectors[v][i] = tile::load_or_gather<Op::kWidth>(input, first + v * step);
    }
  }
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    tile::store(tile::Span<typename Op::Out>{op.out, length}, first + v * step, op(vectors[v]));
  }
}

template <class Op>
__global__ void runs_kernel(const Op op, const __grid_constant__ RunLayout<Op::kOperands> layout) {
  constexpr int kVectors = Op::kConfig.run_vectors;
  const auto place = layout.place_of(int64_t{blockIdx.x} * blockDim.x + threadIdx.x, kVectors);
  const auto start = layout.runs.offsets(place.run);
  const tile::Span<typename Op::Out> out{op.out + start.of[0], layout.length, layout.stride.of[0]};
  const int64_t first = place.first_vector * Op::kWidth - tile::misalignment<Op::kWidth>(out.data);
  const int step = layout.lanes() * Op::kWidth;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (place.run >= layout.runs.count) return;

  tile::PendingLoad<typename Op::In, Op::kWidth> loads[kVectors][Op::kInputs];
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) {
      loads[v][i].start({op.inputs[i] + start.of[i + 1], layout.length, layout.stride.of[i + 1]},
                        first + v * step);
    }
  }
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    typename Op::InVector vectors[Op::kInputs];
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) vectors[i] = loads[v][i].finish();
    tile::store(out, first + v * step, op(vectors));
  }
}

/// A square tile in shared memory that is written by lines and read by columns.
template <class T, int Side, int Width>
struct TurningTile {
  tile::Vector<T, Width> vectors[Side * Side / Width];

  AICF_DEVICE void write_line(int line, int vector, const tile::Vector<T, Width>& values) {
    vectors[swizzled_vector(line, vector, Side, Width)] = values;
  }

  AICF_DEVICE tile::Vector<T, Width> read_column(int column, int vector) const {
    const auto* first = reinterpret_cast<const tile::Bits<T>*>(
        &vectors[swizzled_vector(vector * Width, column / Width, Side, Width)]);
    tile::Vector<T, Width> result{};
#pragma unroll
    for (int i = 0; i < Width; ++i) result.set_bits(i, first[i * Side + column % Width]);
    return result;
  }
};

/// Where a thread of `tiles_kernel` starts, in one operand.
struct TileCorner {
  int64_t lines, columns;  // of the plane
  int64_t line_stride, column_stride;
  int64_t line, column;

  /// A line of the plane, counted from this corner. It is empty past the last.
  template <class T>
  AICF_DEVICE tile::Span<T> line_at(T* plane, int step) const {
    return {plane + (line + step) * line_stride, line + step < lines ? columns : 0, column_stride};
  }
};

template <class Op>
__global__ void __launch_bounds__(Op::kConfig.tile_threads)
    tiles_kernel(const Op op, const __grid_constant__ PlaneLayout<Op::kOperands> layout) {
  constexpr int kSide = Op::kConfig.tile_side;
  constexpr int kVectorsPerLine = kSide / Op::kWidth;
  constexpr int kLineStep = Op::kConfig.tile_threads / kVectorsPerLine;
  constexpr int kVectors = kSide / kLineStep;
  using Tile = TurningTile<typename Op::In, kSide, Op::kWidth>;
  extern __shared__ uint4 shared_memory[];

  const auto across = layout.tiles_across.divide(blockIdx.x);
  const auto down = layout.tiles_down.divide(across.quotient);
  const auto start = layout.planes.offsets(down.quotient);
  const int line = threadIdx.x / kVectorsPerLine;
  const int vector = threadIdx.x % kVectorsPerLine;
  const auto corner_in = [&](int operand) {
    const bool turned = layout.transposed[operand];
    return TileCorner{turned ? layout.columns : layout.lines,
                      turned ? layout.lines : layout.columns,
                      layout.line_stride.of[operand],
                      layout.column_stride.of[operand],
                      (turned ? across : down).remainder * kSide + line,
                      (turned ? down : across).remainder * kSide + vector * Op::kWidth};
  };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  typename Op::InVector vectors[kVectors][Op::kInputs];
#pragma unroll
  for (int i = 0; i < Op::kInputs; ++i) {
    const TileCorner corner = corner_in(i + 1);
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const auto input = corner.line_at(op.inputs[i] + start.of[i + 1], v * kLineStep);
      vectors[v][i] = tile::load_or_gather<Op::kWidth>(input, corner.column);
    }
  }

  auto* shared = reinterpret_cast<Tile*>(shared_memory);
#pragma unroll
  for (int i = 0; i < Op::kInputs; ++i) {
    if (!layout.transposed[i + 1]) continue;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      shared->write_line(line + v * kLineStep, vector, vectors[v][i]);
    }
    __syncthreads();
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      vectors[v][i] = shared->read_column(line + v * kLineStep, vector);
    }
    ++shared;
  }

  const TileCorner corner = corner_in(0);
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    tile::store(corner.line_at(op.out + start.of[0], v * kLineStep), corner.column, op(vectors[v]));
  }
}

}  // namespace aicf::engine
