#include "library.hpp"

#include <cudnn.h>
#include <dlfcn.h>

#include <aicf/base/error.hpp>
#include <aicf/base/text.hpp>
#include <mutex>
#include <vector>

namespace aicf::cudnn {
namespace {

void* library = nullptr;  // never closed, since its handles are never destroyed

/// A process has only one cuDNN, and PyTorch needs its own. So one that is loaded comes first, and
/// then pip's, if the plugin is in a Python package.
void* find_library(const std::string& plugin_folder) {
  const std::string name = base::cat("libcudnn.so.", CUDNN_MAJOR);
  if (void* loaded = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  std::vector<std::string> paths{name, AICF_CUDNN_ROOT "/lib/" + name,
                                 AICF_CUDNN_ROOT "/lib64/" + name};
  if (const size_t at = plugin_folder.rfind("-packages/"); at != std::string::npos) {
    paths.insert(paths.begin(), plugin_folder.substr(0, at) + "-packages/nvidia/cudnn/lib/" + name);
  }
  for (const std::string& path : paths) {
    if (void* opened = dlopen(path.c_str(), RTLD_LAZY)) return opened;
  }
  return nullptr;
}

template <class Function>
Function* function_named(const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw base::Error(AICF_ERROR, base::cat("cuDNN has no ", name));
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace

size_t open_library(const std::string& plugin_folder) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (library == nullptr) library = find_library(plugin_folder);
  return library != nullptr ? cudnnGetVersion() : 0;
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
