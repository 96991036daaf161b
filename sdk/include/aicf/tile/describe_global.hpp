// Host side: the dtypes of CUDA's element types, and a GlobalMatrix from a tensor.
#pragma once

#include <cuda_fp8.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/matrix.hpp>
#include <aicf/tile/global.cuh>
#include <type_traits>

namespace aicf::tile {

template <class T>
constexpr AicfDtype dtype_of() {
  if (std::is_same_v<T, float>) return AICF_F32;
  if (std::is_same_v<T, __half>) return AICF_F16;
  if (std::is_same_v<T, __nv_bfloat16>) return AICF_BF16;
  if (std::is_same_v<T, __nv_fp8_e4m3>) return AICF_F8E4M3;
  return std::is_same_v<T, __nv_fp8_e5m2> ? AICF_F8E5M2 : AICF_DTYPE_NONE;
}

/// For an absent operand, `data` is null.
inline GlobalMatrix global_matrix(const sdk::Matrix& matrix) {
  if (matrix.present() && !sdk::is_half(matrix.dtype) && matrix.dtype != AICF_F32) {
    throw sdk::Error(AICF_INVALID_ARGUMENT,
                     "a GlobalMatrix is f32, f16 or bf16, and this tensor is " +
                         std::string(sdk::dtype_name(matrix.dtype)));
  }
  return {.data = matrix.data,
          .row_stride = matrix.row_stride,
          .column_stride = matrix.column_stride,
          .batch_stride = matrix.batch_stride,
          .rows = static_cast<int>(matrix.rows),
          .columns = static_cast<int>(matrix.columns),
          .type = matrix.dtype == AICF_BF16  ? FloatType::kBf16
                  : matrix.dtype == AICF_F16 ? FloatType::kF16
                                             : FloatType::kF32};
}

}  // namespace aicf::tile
