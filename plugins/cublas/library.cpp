#include "library.hpp"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>

#include <aicf/base/nvidia_libraries.hpp>
#include <aicf/base/text.hpp>
#include <mutex>
#include <optional>

namespace aicf::cublas {
namespace {

constexpr auto kCublas = base::NvidiaLibrary::kCublas;

std::optional<base::NvidiaLibraries> nvidia;  // set by the first instance

/// cuBLASLt's functions are found too, since cuBLAS depends on it.
void* symbol_named(const char* name) {
  static void* const library = nvidia->open(kCublas, nvidia->find(kCublas, CUBLAS_VER_MAJOR).path);
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw base::Error(AICF_ERROR, base::cat("cuBLAS has no ", name));
  return symbol;
}

/// The type comes from the arguments, since a name may have overloads.
template <class Result, class... Parameters>
Result call_symbol(void* symbol, Parameters... arguments) {
  return reinterpret_cast<Result (*)(Parameters...)>(symbol)(arguments...);
}

}  // namespace

std::string find_library(const AicfHost& host) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!nvidia) nvidia.emplace(host);
  try {
    return nvidia->find(kCublas, CUBLAS_VER_MAJOR).build;
  } catch (const base::Error& error) {
    nvidia->withdraw(host, error.what());
    return {};
  }
}

}  // namespace aicf::cublas

// What the plugin calls, under the names that cuBLAS exports.
#define FORWARD(name, ...)                                       \
  using Result = decltype(name(__VA_ARGS__));                    \
  static void* const symbol = aicf::cublas::symbol_named(#name); \
  return aicf::cublas::call_symbol<Result>(symbol, __VA_ARGS__)

const char* cublasGetStatusString(cublasStatus_t status) { FORWARD(cublasGetStatusString, status); }
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) { FORWARD(cublasCreate_v2, handle); }
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  FORWARD(cublasSetMathMode, handle, mode);
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  FORWARD(cublasSetStream_v2, handle, stream);
}
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  FORWARD(cublasSetWorkspace_v2, handle, workspace, bytes);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation,
                            cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute_type,
                            cublasGemmAlgo_t algorithm) {
  FORWARD(cublasGemmEx, handle, a_operation, b_operation, m, n, k, alpha, a, a_type, lda, b, b_type,
          ldb, beta, c, c_type, ldc, compute_type, algorithm);
}
cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
    long long a_stride, const void* b, cudaDataType b_type, int ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int ldc, long long c_stride, int batches,
    cublasComputeType_t compute_type, cublasGemmAlgo_t algorithm) {
  FORWARD(cublasGemmStridedBatchedEx, handle, a_operation, b_operation, m, n, k, alpha, a, a_type,
          lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride, batches,
          compute_type, algorithm);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t ld) {
  FORWARD(cublasLtMatrixLayoutInit_internal, layout, size, type, rows, columns, ld);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  FORWARD(cublasLtMatrixLayoutSetAttribute, layout, name, value, size);
}
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmul, size_t size,
                                               cublasComputeType_t compute_type,
                                               cudaDataType_t scalar_type) {
  FORWARD(cublasLtMatmulDescInit_internal, matmul, size, compute_type, scalar_type);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmul,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  FORWARD(cublasLtMatmulDescSetAttribute, matmul, name, value, size);
}
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t size) {
  FORWARD(cublasLtMatmulPreferenceInit_internal, preference, size);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  FORWARD(cublasLtMatmulPreferenceSetAttribute, preference, name, value, size);
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  FORWARD(cublasLtMatmulAlgoGetHeuristic, handle, matmul, a, b, c, d, preference, room, results,
          count);
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  FORWARD(cublasLtMatmul, handle, matmul, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
          d_layout, algorithm, workspace, workspace_bytes, stream);
}
