// The cuBLAS handles of one plugin instance: one for each device, made when first needed.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <aicf/sdk/cuda.hpp>
#include <map>
#include <mutex>

#include "problem.hpp"

namespace aicf::cublas {

class Handle {
 public:
  explicit Handle(int device) : device_(device) {
    check(cublasCreate(&handle_), "cublasCreate");
    // By default cuBLAS may add the parts of a split K in the output's 16-bit type.
    cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    int current = device_;
    cudaGetDevice(&current);
    cudaSetDevice(device_);
    cublasDestroy(handle_);
    cudaSetDevice(current);
  }

  /// A cuBLAS handle holds a cuBLASLt one, which threads may share.
  [[nodiscard]] cublasLtHandle_t lt() const { return reinterpret_cast<cublasLtHandle_t>(handle_); }

  /// The classic API keeps the stream and workspace in the handle, so its users take turns.
  template <class Use>
  void with_classic(Use&& use) {
    const std::scoped_lock lock(mutex_);
    use(handle_);
  }

 private:
  int device_;
  cublasHandle_t handle_ = nullptr;
  std::mutex mutex_;
};

class Handles {
 public:
  /// The handle of the call's device, which is current.
  Handle& of(const sdk::Call& call) {
    const int device = call.device().device.index;
    const std::scoped_lock lock(mutex_);
    return handles_.try_emplace(device, device).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<int, Handle> handles_;
};

}  // namespace aicf::cublas
