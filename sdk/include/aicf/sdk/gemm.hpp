// A `gemm` call in the terms that a kernel wants: m, n, k, and a strided matrix for each operand.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/matrix.hpp>
#include <aicf/sdk/tensor.hpp>
#include <utility>

namespace aicf::sdk {

/// For VariantInfo::understands: all that `gemm` offers for float inputs.
constexpr const char* kGemmFeatures =
    "c bias alpha beta out_dtype allow_tf32 activation=relu|gelu|gelu_tanh|silu";

/// `a` is m × k and `b` is k × n. `out`, `c`, `bias` and both scales are all m × n.
///
/// Leading dimensions merge into `batches` as far as one stride per operand can describe them. What
/// is left, which is rare, counts in `groups`: decline those, or run `Gemm(call, group)` for each.
struct Gemm {
  int64_t m, n, k;
  int64_t batches = 1;
  int64_t groups = 1;
  Matrix a, b, c, bias, a_scale, b_scale, out;
  AicfGemmAttr attr;

  explicit Gemm(const Call& call, int64_t group = 0)
      : m(broadcast_length(call.output(), 2)),
        n(broadcast_length(call.output(), 1)),
        k(broadcast_length(call.input(AICF_GEMM_A), 1)),
        a_scale(scale(call.optional_input(AICF_GEMM_A_SCALE), n, m).transposed()),
        b_scale(scale(call.optional_input(AICF_GEMM_B_SCALE), m, n)),
        attr(call.attr<AicfGemmAttr>(AICF_GEMM_ATTR_INIT)) {
    const Operands operands{{{&a, &call.input(AICF_GEMM_A)},
                             {&b, &call.input(AICF_GEMM_B)},
                             {&c, call.optional_input(AICF_GEMM_C)},
                             {&bias, call.optional_input(AICF_GEMM_BIAS)},
                             {&out, &call.output()}}};
    for (const auto& [matrix, tensor] : operands) {
      if (tensor != nullptr) *matrix = Matrix::of(*tensor);
      matrix->rows = matrix == &b ? k : m;
      matrix->columns = matrix == &a ? k : n;
      matrix->batch_stride = 0;
    }
    for (int from_end = 3; from_end <= call.output().ndim; ++from_end) {
      add_dimension(operands, from_end, broadcast_length(call.output(), from_end), group);
    }
    for (const auto& operand : operands) operand.matrix->batches = batches;
  }

  /// Whether `c` takes part. When beta is 0 it must not be read. Known only at launch.
  [[nodiscard]] bool reads_c() const { return c.present() && attr.beta != 0; }

  /// Turns batches that share one `b` into more rows, where the strides allow it: a linear layer on
  /// [batch, tokens, features] is one tall product.
  void fold_batches_into_rows() {
    const std::array by_row{&a, &c, &bias, &a_scale, &b_scale, &out};
    if (batches == 1 || b.batch_stride != 0) return;
    for (const Matrix* matrix : by_row) {
      if (m != 1 && matrix->batch_stride != matrix->row_stride * m) return;
    }
    for (Matrix* matrix : by_row) {
      if (m == 1) matrix->row_stride = matrix->batch_stride;
      matrix->rows = m * batches;
      matrix->batches = 1;
      matrix->batch_stride = 0;
    }
    m *= batches;
    b.batches = batches = 1;
  }

  /// Restates the problem as outᵀ = bᵀ @ aᵀ, which makes a column-major output row-major.
  void transpose() {
    std::swap(m, n);
    std::swap(a, b);
    std::swap(a_scale, b_scale);
    for (Matrix* matrix : {&a, &b, &c, &bias, &a_scale, &b_scale, &out}) {
      *matrix = matrix->transposed();
    }
  }

 private:
  struct Operand {
    Matrix* matrix;
    const TensorDesc* tensor;
  };
  using Operands = std::array<Operand, 5>;

  /// A scale with one element, or one for each column.
  static Matrix scale(const TensorDesc* tensor, int64_t rows, int64_t columns) {
    if (tensor == nullptr) return {.rows = rows, .columns = columns};
    const int64_t stride = broadcast_stride(*tensor, 1) + broadcast_stride(*tensor, 2);
    return {tensor->data, tensor->dtype, tensor->alignment, rows, columns, 1, 0, stride, 0};
  }

  void add_dimension(const Operands& operands, int from_end, int64_t length, int64_t group) {
    if (length == 1) return;
    const auto stride_of = [&](const Operand& operand) {
      return operand.tensor != nullptr ? broadcast_stride(*operand.tensor, from_end) : 0;
    };
    const bool merges = groups == 1 && std::ranges::all_of(operands, [&](const Operand& operand) {
                          return stride_of(operand) == operand.matrix->batch_stride * batches;
                        });
    for (const Operand& operand : operands) {
      Matrix& matrix = *operand.matrix;
      if (batches == 1) {
        matrix.batch_stride = stride_of(operand);
      } else if (!merges) {
        const int64_t step = stride_of(operand) * dtype_size(matrix.dtype);
        while (step % matrix.alignment != 0) matrix.alignment /= 2;
        if (matrix.data != nullptr) {
          matrix.data = static_cast<char*>(matrix.data) + group / groups % length * step;
        }
      }
    }
    (batches == 1 || merges ? batches : groups) *= length;
  }
};

}  // namespace aicf::sdk
