// A `gemm_quantized` or `gemm_grouped` call in the terms that a kernel wants, for the host and for
// CUDA. The first is the second with one expert, who has every row.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/indices.hpp>
#include <aicf/sdk/matrix.hpp>
#include <aicf/sdk/quantized.hpp>

namespace aicf::sdk {

/// For VariantInfo::understands: all that each op offers.
constexpr const char* kGemmQuantizedFeatures =
    "zeros a_scales bias c group group_rows out_dtype activation=relu|gelu|gelu_tanh|silu format=1";
constexpr const char* kGemmGroupedFeatures =
    "scales zeros a_scales bias group group_rows out_dtype activation=relu|gelu|gelu_tanh|silu "
    "format=1";

/// The batches of `weight`, `scales`, `zeros` and `bias` are the experts. `bias`, `c` and `out` are
/// m × n.
struct QuantizedGemm {
  Matrix a, weight, out;
  int64_t m, n, k;
  int64_t experts;
  Runs runs;                  // one for each expert; the rows of any other give zeros
  int64_t group, group_rows;  // cut short where they exceed the weight
  AicfActivation activation;
  bool is_tiled;  // the weight is in U4Tiles
  Matrix scales{}, zeros{}, a_scales{}, bias{}, c{};

  static QuantizedGemm of_quantized(const Call& call) {
    QuantizedGemm gemm(call, nullptr,
                       call.attr<AicfGemmQuantizedAttr>(AICF_GEMM_QUANTIZED_ATTR_INIT));
    gemm.scales = matrix_of(call, AICF_GEMM_QUANTIZED_SCALES);
    gemm.zeros = matrix_of(call, AICF_GEMM_QUANTIZED_ZEROS);
    gemm.a_scales = matrix_of(call, AICF_GEMM_QUANTIZED_A_SCALES);
    gemm.bias = matrix_of(call, AICF_GEMM_QUANTIZED_BIAS);
    gemm.c = matrix_of(call, AICF_GEMM_QUANTIZED_C);
    return gemm;
  }

  static QuantizedGemm of_grouped(const Call& call) {
    QuantizedGemm gemm(call, &call.input(AICF_GEMM_GROUPED_ENDS),
                       call.attr<AicfGemmGroupedAttr>(AICF_GEMM_GROUPED_ATTR_INIT));
    gemm.scales = matrix_of(call, AICF_GEMM_GROUPED_SCALES);
    gemm.zeros = matrix_of(call, AICF_GEMM_GROUPED_ZEROS);
    gemm.a_scales = matrix_of(call, AICF_GEMM_GROUPED_A_SCALES);
    gemm.bias = matrix_of(call, AICF_GEMM_GROUPED_BIAS);
    std::swap(gemm.bias.batch_stride, gemm.bias.row_stride);
    return gemm;
  }

  /// In elements from the weight's data, in either format.
  [[nodiscard]] AICF_HOST_DEVICE int64_t weight_offset(int64_t expert, int64_t row,
                                                       int64_t column) const {
    if (is_tiled) return U4Tiles(n, k).offset(expert, row, column);
    return expert * weight.batch_stride + row * weight.row_stride + column * weight.column_stride;
  }

  /// The bits of a weight in u4 or fp8.
  [[nodiscard]] AICF_HOST_DEVICE uint32_t code(int64_t expert, int64_t row, int64_t column) const {
    const int64_t offset = weight_offset(expert, row, column);
    const auto* bytes = static_cast<const uint8_t*>(weight.data);
    return weight.dtype == AICF_U4 ? bytes[offset >> 1] >> (offset & 1) * 4 & 15 : bytes[offset];
  }

  /// By its row and column in `zeros`, which may be absent.
  [[nodiscard]] AICF_HOST_DEVICE int zero(int64_t expert, int64_t row, int64_t column) const {
    if (zeros.dtype == AICF_DTYPE_NONE) return weight.dtype == AICF_U4 ? 8 : 0;
    const auto* bytes = static_cast<const uint8_t*>(zeros.data);
    return bytes[expert * zeros.batch_stride + row * zeros.row_stride +
                 column * zeros.column_stride];
  }

 private:
  template <class Attr>
  QuantizedGemm(const Call& call, const TensorDesc* ends, const Attr& attr)
      : a(matrix_of(call, AICF_GEMM_QUANTIZED_A)),
        weight(matrix_of(call, AICF_GEMM_QUANTIZED_WEIGHT)),
        out(Matrix::of(call.output())),
        m(out.rows),
        n(out.columns),
        k(a.columns),
        experts(weight.batches),
        runs(ends, m),
        group(std::min(attr.group, k + 1)),
        group_rows(std::min(attr.group_rows, n + 1)),
        activation(attr.activation),
        is_tiled(call.input(AICF_GEMM_QUANTIZED_WEIGHT).format == U4Tiles::kFormat) {}
};

}  // namespace aicf::sdk
