// A gemm call in cuBLAS's terms. cuBLAS is column-major, so it computes outᵀ = bᵀ @ aᵀ: its first
// factor is our `b`, and its second our `a`.
#pragma once

#include <cublas_v2.h>

#include <aicf/sdk/gemm.hpp>
#include <cstdint>
#include <string>

namespace aicf::cublas {

/// What NVIDIA recommends for Hopper. With less, cuBLAS leaves out some of its fastest kernels.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

/// The call with batches folded into rows and a row-major output, where the strides allow.
sdk::Gemm normalised(const sdk::Call& call);

/// Why no cuBLAS function takes these layouts or sizes, or "" if they do.
std::string layout_obstacle(const sdk::Gemm& gemm);

/// One of our matrices as cuBLAS sees its transpose.
struct CublasMatrix {
  explicit CublasMatrix(const sdk::Matrix& matrix);

  cudaDataType type;
  cublasOperation_t operation;
  int64_t rows;  // as stored, before `operation`
  int64_t columns;
  int64_t leading_dimension;
};

cublasComputeType_t compute_type(const sdk::Gemm& gemm);

/// alpha or beta in the type that cuBLAS reads for this problem.
class Scalar {
 public:
  Scalar(const sdk::Gemm& gemm, double value)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(gemm.a.dtype == AICF_F64) {}
  [[nodiscard]] const void* get() const {
    return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_;
  }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

/// Throws if a cuBLAS call failed.
void check(cublasStatus_t status, const char* function);

}  // namespace aicf::cublas
