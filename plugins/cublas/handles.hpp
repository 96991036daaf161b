// The cuBLAS handles: one for each CUDA context, made when first needed.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <aicf/sdk/cuda.hpp>
#include <mutex>

#include "problem.hpp"

namespace aicf::cublas {

/// None is ever destroyed, since cublasDestroy synchronises the device: that would stall other
/// threads, and invalidate their captures. So all instances of the plugin share them.
class Handle {
 public:
  /// That of the current context. After a device reset, that is a new one.
  static Handle& current();

  Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  /// A cuBLAS handle holds a cuBLASLt one, which threads may share.
  [[nodiscard]] cublasLtHandle_t lt() const { return reinterpret_cast<cublasLtHandle_t>(handle_); }

  /// The classic API keeps the stream and workspace in the handle, so its users take turns.
  template <class Use>
  void with_classic(Use&& use) {
    const std::scoped_lock lock(mutex_);
    use(handle_);
  }

 private:
  cublasHandle_t handle_ = nullptr;
  std::mutex mutex_;
};

/// From sm_90 on, cuBLAS picks tensor core kernels whose clusters need not fit in a green context,
/// and they fail only at the launch. For those this throws NOT_IMPLEMENTED.
void require_room_for_clusters(const sdk::Call& call);

}  // namespace aicf::cublas
