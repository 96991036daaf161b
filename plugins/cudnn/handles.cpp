#include "handles.hpp"

#include <cuda.h>

#include <aicf/base/text.hpp>
#include <aicf/sdk/cuda.hpp>
#include <map>

namespace aicf::cudnn {
namespace {

void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw sdk::Error(AICF_ERROR, base::cat(function, " failed: ", cudnnGetErrorString(status)));
}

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

Handle::Handle() { check(cudnnCreate(&handle_), "cudnnCreate"); }

void Handle::set_stream(cudaStream_t stream) {
  check(cudnnSetStream(handle_, stream), "cudnnSetStream");
}

Handles& Handles::current() {
  static std::mutex mutex;
  static auto* const handles = new std::map<unsigned long long, Handles>;
  const unsigned long long id = current_context_id();
  const std::scoped_lock lock(mutex);
  return (*handles)[id];
}

}  // namespace aicf::cudnn
