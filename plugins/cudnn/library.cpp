#include "library.hpp"

#include <cudnn.h>
#include <dlfcn.h>

#include <aicf/base/error.hpp>
#include <aicf/base/text.hpp>
#include <mutex>

namespace aicf::cudnn {
namespace {

void* library = nullptr;  // never closed, since its handles are never destroyed

template <class Function>
Function* function_named(const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw base::Error(AICF_ERROR, base::cat("cuDNN has no ", name));
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace

size_t open_library(const base::NvidiaLibraries& nvidia) {
  constexpr auto kCudnn = base::NvidiaLibrary::kCudnn;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (library == nullptr) library = nvidia.open(kCudnn, nvidia.find(kCudnn, AICF_CUDA_MAJOR).path);
  return cudnnGetVersion();
}

}  // namespace aicf::cudnn

// What the plugin and the frontend call. The frontend can open cuDNN itself, but then it also needs
// a shared CUDA runtime, and fails where two are installed.
#define FORWARD(name, ...)                                                          \
  static auto* const function = aicf::cudnn::function_named<decltype(name)>(#name); \
  return function(__VA_ARGS__)

size_t cudnnGetVersion() { FORWARD(cudnnGetVersion); }
const char* cudnnGetErrorString(cudnnStatus_t status) { FORWARD(cudnnGetErrorString, status); }
void cudnnGetLastErrorString(char* text, size_t size) {
  FORWARD(cudnnGetLastErrorString, text, size);
}
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { FORWARD(cudnnCreate, handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  FORWARD(cudnnSetStream, handle, stream);
}
cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  FORWARD(cudnnGetStream, handle, stream);
}
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  FORWARD(cudnnBackendCreateDescriptor, type, descriptor);
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  FORWARD(cudnnBackendDestroyDescriptor, descriptor);
}
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  FORWARD(cudnnBackendFinalize, descriptor);
}
cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  FORWARD(cudnnBackendSetAttribute, descriptor, name, type, count, elements);
}
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  FORWARD(cudnnBackendGetAttribute, descriptor, name, type, room, count, elements);
}
cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t operands) {
  FORWARD(cudnnBackendExecute, handle, plan, operands);
}
