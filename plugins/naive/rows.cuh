// reduce, softmax and the norms: a block for each row, which it reads once for each statistic.
// The block's size follows from the row's length alone, so a row's bits do not depend on the batch.
#pragma once

#include <aicf/sdk/reduction.hpp>

#include "operand.cuh"

namespace aicf::naive {

constexpr int kMostRowThreads = 1024;

inline sdk::LaunchShape row_launch_shape(int64_t rows, int64_t length) {
  unsigned threads = 32;
  while (threads < kMostRowThreads && threads * int64_t{8} < length) threads *= 2;
  return {grid_for(rows), threads};
}

/// NaN wins a max or a min. A mean is folded as a sum.
__device__ inline double fold_pair(int kind, double a, double b) {
  if (kind == AICF_REDUCE_MAX) return a > b || isnan(a) ? a : b;
  if (kind == AICF_REDUCE_MIN) return a < b || isnan(a) ? a : b;
  return a + b;
}

/// Gives every thread of the block the fold of term(0) to term(length - 1).
template <class Term>
__device__ double fold_row(int kind, int64_t length, Term term) {
  __shared__ double partials[kMostRowThreads];
  double partial = kind == AICF_REDUCE_MAX ? -HUGE_VAL : kind == AICF_REDUCE_MIN ? HUGE_VAL : 0;
  for (int64_t i = threadIdx.x; i < length; i += blockDim.x) {
    partial = fold_pair(kind, partial, term(i));
  }
  __syncthreads();  // the fold before this one has been read
  partials[threadIdx.x] = partial;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      partials[threadIdx.x] = fold_pair(kind, partials[threadIdx.x], partials[threadIdx.x + half]);
    }
  }
  __syncthreads();
  return partials[0];
}

/// `rows` steps through out and x, and `elements` through the part of x behind one result.
__global__ void __launch_bounds__(kMostRowThreads)
    reduce_rows(Operand out, Operand x, int kind, const __grid_constant__ Loops<2> rows,
                const __grid_constant__ Loops<1> elements) {
  for (int64_t row = blockIdx.x; row < rows.count; row += gridDim.x) {
    const auto start = rows.offsets(row);
    double result = fold_row(kind, elements.count, [&](int64_t i) {
      return x.load<double>(start.of[1] + elements.offsets(i).of[0]);
    });
    if (kind == AICF_REDUCE_MEAN) result /= static_cast<double>(elements.count);
    if (threadIdx.x == 0) out.store(start.of[0], result);
  }
}

class Reduce : public Fallback<decltype(reduce_rows)> {
 public:
  Reduce() : Fallback(reduce_rows, reduce_rows) {}

  void launch(const sdk::Call& call) const override {
    const sdk::Reduction reduction(call);
    const Loops rows(reduction.results);
    const Loops elements(reduction.elements);
    sdk::launch_kernel(call, reduce_rows, row_launch_shape(rows.count, elements.count),
                       Operand::of(&call.output()), Operand::of(&call.input(0)), reduction.kind,
                       rows, elements);
  }
};

enum class RowOp { kSoftmax, kRmsNorm, kLayerNorm };

/// An operand along one row.
struct Line {
  Operand operand;
  int64_t stride = 0;

  static Line of(const TensorDesc* tensor, int from_end) {
    return {Operand::of(tensor), tensor != nullptr ? sdk::broadcast_stride(*tensor, from_end) : 0};
  }
};

struct RowMap {
  RowOp op;
  Line out, x, weight, bias;
  int64_t length;
  double eps;
};

template <class T, class Read, class Write>
__device__ void softmax_row(int64_t length, Read x, Write write) {
  const auto max = static_cast<T>(fold_row(AICF_REDUCE_MAX, length, x));
  const auto power = [&](int64_t i) { return std::exp(x(i) - max); };
  const auto total = static_cast<T>(fold_row(AICF_REDUCE_SUM, length, power));
  for (int64_t i = threadIdx.x; i < length; i += blockDim.x) write(i, power(i) / total);
}

template <class Read, class Write>
__device__ void normalize_row(const RowMap& map, Read x, Write write) {
  const auto count = static_cast<double>(map.length);
  const double center =
      map.op == RowOp::kLayerNorm ? fold_row(AICF_REDUCE_SUM, map.length, x) / count : 0;
  const double squares = fold_row(AICF_REDUCE_SUM, map.length, [&](int64_t i) {
    const double deviation = x(i) - center;
    return deviation * deviation;
  });
  const double scale = rsqrt(squares / count + map.eps);
  for (int64_t i = threadIdx.x; i < map.length; i += blockDim.x) {
    double value = (x(i) - center) * scale;
    if (map.weight.operand.present())
      value *= map.weight.operand.load<double>(i * map.weight.stride);
    if (map.bias.operand.present()) value += map.bias.operand.load<double>(i * map.bias.stride);
    write(i, value);
  }
}

template <class T>
__global__ void __launch_bounds__(kMostRowThreads)
    map_rows(const __grid_constant__ RowMap map, const __grid_constant__ Loops<2> rows) {
  for (int64_t row = blockIdx.x; row < rows.count; row += gridDim.x) {
    const auto start = rows.offsets(row);
    const auto x = [&](int64_t i) { return map.x.operand.load<T>(start.of[1] + i * map.x.stride); };
    const auto write = [&](int64_t i, auto value) {
      map.out.operand.store(start.of[0] + i * map.out.stride, value);
    };
    if (map.op == RowOp::kSoftmax) {
      softmax_row<T>(map.length, x, write);
    } else {
      normalize_row(map, x, write);
    }
  }
}

class Normalize : public Fallback<decltype(map_rows<float>)> {
 public:
  explicit Normalize(RowOp op) : Fallback(map_rows<float>, map_rows<double>), op_(op) {}

  void launch(const sdk::Call& call) const override {
    const TensorDesc& out = call.output();
    const TensorDesc& x = call.input(AICF_NORM_X);
    const bool softmax = op_ == RowOp::kSoftmax;
    const int from_end = softmax ? sdk::axis_from_end(x, call.attr<AicfSoftmaxAttr>().axis) : 1;
    const RowMap map{op_,
                     Line::of(&out, from_end),
                     Line::of(&x, from_end),
                     Line::of(call.optional_input(AICF_NORM_WEIGHT), 1),
                     Line::of(call.optional_input(AICF_NORM_BIAS), 1),
                     sdk::broadcast_length(x, from_end),
                     softmax ? 0 : call.attr<AicfNormAttr>().eps};
    const Loops rows(sdk::LoopNest<2>({&out, &x}, x.ndim - from_end));
    sdk::launch_kernel(call, kernel(call), row_launch_shape(rows.count, map.length), map, rows);
  }

 private:
  RowOp op_;
};

}  // namespace aicf::naive
