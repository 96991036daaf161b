// What the GEMM variants share: the way to a matrix's strips, and the last steps of each.
#pragma once

#include <aicf/sdk/gemm.hpp>

#include "strip.hpp"

namespace aicf::cpu {

struct Position {
  int64_t batch, row, column;
};

/// The part of a matrix that starts at an element.
inline sdk::Matrix part_of(sdk::Matrix matrix, Position at) {
  const int64_t offset = at.batch * matrix.batch_stride + at.row * matrix.row_stride +
                         at.column * matrix.column_stride;
  if (matrix.data != nullptr) matrix.data = Line::in(matrix.data, matrix.dtype, offset, 0).data;
  return matrix;
}

inline Line row_of(const sdk::Matrix& matrix, int64_t row) {
  return Line::in(matrix.data, matrix.dtype, row * matrix.row_stride, matrix.column_stride);
}

/// Turns the sums of products for `count` elements of a row into results, and stores them.
template <class T>
void finish_strip(const sdk::Gemm& gemm, const Strips<T>& strips, Position at, T* values,
                  int64_t count) {
  StripBuffer<T> buffer;
  const auto line = [&](const sdk::Matrix& matrix) { return row_of(part_of(matrix, at), 0); };
  const auto read = [&](const sdk::Matrix& matrix) {
    return strips.read(line(matrix), count, buffer.values);
  };
  const auto apply = [&](Combine how, const T* operand) {
    strips.combine(how, values, operand, values, count);
  };
  const AicfGemmAttr& attr = gemm.attr;
  if (gemm.a_scale.present()) apply(Combine::kMul, read(gemm.a_scale));
  if (gemm.b_scale.present()) apply(Combine::kMul, read(gemm.b_scale));
  if (attr.alpha != 1) strips.rescale(values, 0, static_cast<T>(attr.alpha), values, count);
  if (gemm.reads_c()) {
    strips.rescale(read(gemm.c), 0, static_cast<T>(attr.beta), buffer.values, count);
    apply(Combine::kAdd, buffer.values);
  }
  if (gemm.bias.present()) apply(Combine::kAdd, read(gemm.bias));
  if (attr.activation != AICF_ACTIVATION_NONE) {
    strips.activate(attr.activation, values, values, count);
  }
  strips.write(values, count, line(gemm.out));
}

}  // namespace aicf::cpu
