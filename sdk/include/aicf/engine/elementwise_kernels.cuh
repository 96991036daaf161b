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

  /// Applies the function to one float, or one InVector, from each input.
  template <class Value, class... Taken>
  AICF_DEVICE auto operator()(const Value (&values)[kInputs], const Taken&... taken) const {
    if constexpr (sizeof...(Taken) < kInputs) {
      return (*this)(values, taken..., values[sizeof...(Taken)]);
    } else if constexpr (requires { values[0].words; }) {
      return tile::map(function, taken...);
    } else {
      return function(taken...);
    }
  }
};

template <class Op>
__global__ void dense_kernel(const Op op, const int64_t length) {
  constexpr int kVectors = Op::kConfig.dense_vectors;
  const int step = blockDim.x * Op::kWidth;
  const int64_t first = int64_t{blockIdx.x} * (kVectors * step) + threadIdx.x * Op::kWidth;
  const auto is_whole = [&](int v) { return first + v * step + Op::kWidth <= length; };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

  typename Op::InVector vectors[kVectors][Op::kInputs];
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) {
      if (is_whole(v))
        vectors[v][i] = tile::load_aligned<Op::kWidth>(op.inputs[i] + first + v * step);
    }
  }
  // Among so many writes, memory serves a few long reads better than many short ones.
  if constexpr (sizeof(typename Op::Out) > sizeof(typename Op::In)) {
    const auto* input = op.inputs[0];
    const int64_t ahead = first + 256 * kVectors * step - tile::misalignment<16>(input);
    if (threadIdx.x == 0 && ahead + kVectors * step <= length) {
      tile::prefetch(input + ahead, kVectors * step * sizeof(*input));
    }
  }
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    if (!is_whole(v)) break;
    tile::store_aligned(op.out + first + v * step,
                        tile::rounded_to<typename Op::Out>(op(vectors[v])));
  }

  if (blockIdx.x != 0 || threadIdx.x >= (length & (Op::kWidth - 1))) return;
  const int64_t in_tail = length - 1 - threadIdx.x;
  float values[Op::kInputs];
#pragma unroll
  for (int i = 0; i < Op::kInputs; ++i) values[i] = tile::load_element(op.inputs[i] + in_tail);
  tile::store_element(op.out + in_tail, op(values));
}

template <class Op>
__global__ void runs_kernel(const Op op, const __grid_constant__ RunLayout<Op::kOperands> layout) {
  using In = typename Op::In;
  constexpr int kVectors = Op::kConfig.run_vectors;
  constexpr int kWidth = Op::kWidth;
  const auto [run_block, segment] = layout.segments.divide(blockIdx.x);
  const int64_t run = int64_t{run_block} * blockDim.y + threadIdx.y;
  const auto start = layout.runs.offsets(run);
  typename Op::Out* out = op.out + start.of[0];
  const int step = blockDim.x * kWidth;
  const int64_t first = int64_t{segment} * (kVectors * step) +
                        static_cast<int>(threadIdx.x * kWidth - tile::misalignment<kWidth>(out));
  const auto inner = layout.inner_vectors(first, kVectors * step, kWidth);
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (run >= layout.runs.count) return;

  tile::PendingLoad<In, kWidth> loads[Op::kInputs][kVectors];
#pragma unroll
  for (int i = 0; i < Op::kInputs; ++i) {
    const In* input = op.inputs[i] + start.of[i + 1];
    const auto for_each_inner = [&](const auto& start_load) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if (inner.holds(v * step)) start_load(loads[i][v], input + first + v * step);
      }
    };
    if (layout.access[i] == RunAccess::kAligned) {
      for_each_inner([](auto& load, const In* address) { load.start_aligned(address); });
    } else if (layout.access[i] == RunAccess::kShifted) {
      for_each_inner([](auto& load, const In* address) { load.start_with_margins(address); });
    } else {
      for_each_inner([&](auto& load, const In*) { load.start_repeated(input); });
    }
  }
  bool has_edges = false;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    has_edges = has_edges || !inner.holds(v * step);
    if (!inner.holds(v * step)) continue;
    typename Op::InVector vectors[Op::kInputs];
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) vectors[i] = loads[i][v].finish();
    tile::store_aligned(out + first + v * step, tile::rounded_to<typename Op::Out>(op(vectors)));
  }
  if (!has_edges) return;

#pragma unroll 1
  for (int offset = 0; offset < kVectors * step && first + offset < layout.length; offset += step) {
    if (inner.holds(offset)) continue;
    typename Op::InVector vectors[Op::kInputs];
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) {
      const tile::Span<const In> input{op.inputs[i] + start.of[i + 1], layout.length,
                                       layout.stride.of[i + 1]};
      vectors[i] = tile::gather<kWidth>(input, first + offset);
    }
    tile::store(tile::Span<typename Op::Out>{out, layout.length, layout.stride.of[0]},
                first + offset, op(vectors));
  }
}

/// A square tile in shared memory that is written by lines, and read by lines or by columns.
template <class T, int Side, int Width>
struct TurningTile {
  tile::Vector<T, Width> vectors[Side * Side / Width];

  AICF_DEVICE tile::Vector<T, Width>& in_line(int line, int vector) {
    return vectors[swizzled_vector(line, vector, Side, Width)];
  }

  AICF_DEVICE float element(int line, int column) {
    return tile::load_element(reinterpret_cast<const T*>(&in_line(line, column / Width)) +
                              column % Width);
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

/// A thread's vectors in one operand's tile: the same vector of every `LineStep`-th line.
template <class T, int Width, int LineStep>
struct TileVectors {
  tile::Span<T> span;  // the first of those lines, in the plane
  int64_t column;
  int64_t line_stride;
  int first_line;  // in the tile
  int end_line;

  AICF_DEVICE bool are_whole() const {
    return tile::is_whole_vector<Width>(span, column) && line_stride % Width == 0;
  }

  /// Calls `visit(line in the tile, that line of the plane)`.
  template <class Visitor>
  AICF_DEVICE void for_each(const Visitor& visit) const {
    tile::Span<T> in_plane = span;
#pragma unroll 1
    for (int line = first_line; line < end_line; line += LineStep) {
      visit(line, in_plane);
      in_plane.data += LineStep * line_stride;
    }
  }
};

template <class Op>
__global__ void __launch_bounds__(Op::kConfig.tile_threads, 1)
    tiles_kernel(const Op op, const __grid_constant__ PlaneLayout<Op::kOperands> layout) {
  constexpr int kWidth = Op::kWidth;
  constexpr int kSide = Op::kConfig.tile_side;
  constexpr int kVectorsPerLine = kSide / kWidth;
  extern __shared__ uint4 shared_memory[];
  auto* tiles = reinterpret_cast<TurningTile<typename Op::In, kSide, kWidth>*>(shared_memory);

  const auto across = layout.tiles_across.divide(blockIdx.x);
  const auto down = layout.tiles_down.divide(across.quotient);
  const auto start = layout.planes.offsets(down.quotient);
  const int vector = threadIdx.x % kVectorsPerLine;
  const auto vectors_of = [&]<class T>(int operand, T* data) {
    const bool turned = operand != 0 && layout.transposed[operand];
    const int64_t top = int64_t{(turned ? across : down).remainder} * kSide;
    const int64_t column = int64_t{(turned ? down : across).remainder} * kSide + vector * kWidth;
    const int64_t columns = turned ? layout.lines : layout.columns;
    const int64_t lines_left = (turned ? layout.columns : layout.lines) - top;
    const int64_t stride = layout.line_stride.of[operand];
    const int line = threadIdx.x / kVectorsPerLine;
    return TileVectors<T, kWidth, Op::kConfig.tile_threads / kVectorsPerLine>{
        {data + start.of[operand] + (top + line) * stride, columns,
         layout.column_stride.of[operand]},
        column,
        stride,
        line,
        column < columns ? static_cast<int>(lines_left < kSide ? lines_left : kSide) : 0};
  };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();

#pragma unroll
  for (int i = 0; i < Op::kInputs; ++i) {
    const auto input = vectors_of(i + 1, op.inputs[i]);
    if (input.are_whole()) {
      input.for_each([&](int line, const auto& span) {
        tile::start_copy(tiles[i].in_line(line, vector), span.data + input.column);
      });
    } else {
      input.for_each([&](int line, const auto& span) {
        tiles[i].in_line(line, vector) = tile::load<kWidth>(span, input.column);
      });
    }
  }
  tile::finish_copies();
  __syncthreads();

  const auto is_turned = [&](int input) {
    return Op::kInputs == 1 || layout.transposed[input + 1];
  };
  if (layout.stores_vectors) {
    const auto out = vectors_of(0, op.out);
    return out.for_each([&](int line, const auto& span) {
      typename Op::InVector vectors[Op::kInputs];
#pragma unroll
      for (int i = 0; i < Op::kInputs; ++i) {
        vectors[i] =
            is_turned(i) ? tiles[i].read_column(line, vector) : tiles[i].in_line(line, vector);
      }
      tile::store_aligned(span.data + out.column, tile::rounded_to<typename Op::Out>(op(vectors)));
    });
  }

  // Else neighbouring threads store neighbouring elements, which fills sectors as well.
  constexpr int kLineStep = Op::kConfig.tile_threads / kSide;
  const int column = threadIdx.x % kSide;
  const int64_t top = int64_t{down.remainder} * kSide;
  const int64_t in_plane = int64_t{across.remainder} * kSide + column;
  if (in_plane >= layout.columns) return;
  const int lines = static_cast<int>(layout.lines - top < kSide ? layout.lines - top : kSide);
  auto* out =
      op.out + start.of[0] + top * layout.line_stride.of[0] + in_plane * layout.column_stride.of[0];
#pragma unroll 1
  for (int line = threadIdx.x / kSide; line < lines; line += kLineStep) {
    float values[Op::kInputs];
#pragma unroll
    for (int i = 0; i < Op::kInputs; ++i) {
      values[i] = is_turned(i) ? tiles[i].element(column, line) : tiles[i].element(line, column);
    }
    tile::store_element(out + line * layout.line_stride.of[0], op(values));
  }
}

}  // namespace aicf::engine
