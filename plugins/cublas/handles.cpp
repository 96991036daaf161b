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

void require_room_for_clusters(const sdk::Call& call) {
  const AicfDeviceInfo& device = call.device();
  const sdk::Gemm gemm(call);
  const bool is_plain_f32 = gemm.a.dtype == AICF_F32 && gemm.attr.allow_tf32 == 0;
  if (device.compute_capability < 90 || is_plain_f32) return;
  int all_sms = 0;
  sdk::check(cudaDeviceGetAttribute(&all_sms, cudaDevAttrMultiProcessorCount, device.device.index),
             "counting the SMs");
  if (device.sm_count < all_sms) {
    throw sdk::Error(AICF_NOT_IMPLEMENTED, "its clusters may not fit in a green context");
  }
}

}  // namespace aicf::cublas
