#include "handles.hpp"

#include <cuda.h>

#include <map>

namespace aicf::cublas {
namespace {

unsigned long long current_context_id() {
  constexpr unsigned kCuda12 = 12000;
  void* get_id = nullptr;
  sdk::check(cudaGetDriverEntryPointByVersion("cuCtxGetId", &get_id, kCuda12, cudaEnableDefault),
             "opening the CUDA driver");
  unsigned long long id = 0;
  if (reinterpret_cast<decltype(&cuCtxGetId)>(get_id)(nullptr, &id) != CUDA_SUCCESS) {
    throw sdk::Error(AICF_ERROR, "no CUDA context is current");
  }
  return id;
}

}  // namespace

Handle& Handle::current() {
  static std::mutex mutex;
  static auto* const handles = new std::map<unsigned long long, Handle>;
  const unsigned long long id = current_context_id();
  const std::scoped_lock lock(mutex);
  return (*handles)[id];
}

Handle::Handle() {
  check(cublasCreate(&handle_), "cublasCreate");
  // By default cuBLAS may add the parts of a split K in the output's 16-bit type.
  cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

}  // namespace aicf::cublas
