#include "problem.hpp"

#include <algorithm>
#include <limits>

namespace aicf::cublas {
namespace {

cudaDataType cuda_type(AicfDtype dtype) {
  switch (dtype) {
    case AICF_F64: return CUDA_R_64F;
    case AICF_F16: return CUDA_R_16F;
    case AICF_BF16: return CUDA_R_16BF;
    case AICF_F8E4M3: return CUDA_R_8F_E4M3;
    case AICF_F8E5M2: return CUDA_R_8F_E5M2;
    default: return CUDA_R_32F;
  }
}

/// Whether rows are dense and follow one another without overlap.
bool has_dense_rows(const sdk::Matrix& matrix) {
  return matrix.row_major() && (matrix.rows == 1 || matrix.row_stride >= matrix.columns);
}

}  // namespace

sdk::Gemm normalised(const sdk::Call& call) {
  sdk::Gemm gemm(call);
  gemm.fold_batches_into_rows();
  if (!gemm.out.row_major()) gemm.transpose();
  return gemm;
}

std::string layout_obstacle(const sdk::Gemm& gemm) {
  if (!sdk::is_float(gemm.a.dtype) && !sdk::is_fp8(gemm.a.dtype))
    return "needs float or fp8 inputs";
  if (gemm.k == 0) return "needs k above 0";
  if (gemm.groups != 1) return "needs one stride between batches";
  if (!has_dense_rows(gemm.out)) return "needs an output with dense rows or columns";
  for (const sdk::Matrix& matrix : {gemm.a, gemm.b, gemm.out}) {
    if (!has_dense_rows(matrix) && !has_dense_rows(matrix.transposed())) {
      return "needs factors with dense rows or columns";
    }
    if (matrix.batch_stride < 0) return "needs batch strides that are not negative";
    if (std::max({matrix.rows, matrix.columns, matrix.batches, matrix.row_stride,
                  matrix.column_stride}) > std::numeric_limits<int>::max()) {
      return "needs lengths and strides below 2^31";
    }
    // Some of its kernels fault once the offsets within a tile pass 32 bits.
    if (std::max(std::min<int64_t>(matrix.rows - 1, 512) * matrix.row_stride,
                 std::min<int64_t>(matrix.columns - 1, 512) * matrix.column_stride) >
        std::numeric_limits<int>::max()) {
      return "needs neighbouring rows within 2^31 elements";
    }
  }
  const bool widens = sdk::is_half(gemm.a.dtype) && gemm.out.dtype == AICF_F32;
  const bool from_fp8 = sdk::is_fp8(gemm.a.dtype) && gemm.out.dtype != AICF_F64;
  if (gemm.out.dtype != gemm.a.dtype && !widens && !from_fp8) {
    return "needs an output of the inputs' dtype, or f32";
  }
  return "";
}

CublasMatrix::CublasMatrix(const sdk::Matrix& matrix)
    : type(cuda_type(matrix.dtype)), operation(has_dense_rows(matrix) ? CUBLAS_OP_N : CUBLAS_OP_T) {
  const sdk::Matrix stored = operation == CUBLAS_OP_N ? matrix : matrix.transposed();
  rows = stored.columns;
  columns = stored.rows;
  leading_dimension = std::max(stored.row_stride, stored.columns);
}

cublasComputeType_t compute_type(const sdk::Gemm& gemm) {
  if (gemm.a.dtype == AICF_F64) return CUBLAS_COMPUTE_64F;
  const bool tf32 = gemm.a.dtype == AICF_F32 && gemm.attr.allow_tf32 != 0;
  return tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw sdk::Error(AICF_ERROR, std::string(function) + " failed: " + cublasGetStatusString(status));
}

}  // namespace aicf::cublas
