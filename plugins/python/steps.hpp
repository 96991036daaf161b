// What a launcher was seen to do, in a form that runs without Python.
#pragma once

#include <dlfcn.h>

#include <map>

#include "script.hpp"

namespace aicf::script {

using Step = std::function<void(const sdk::Call& call)>;

/// An address within an operand or the workspace.
struct Pointer {
  explicit Pointer(const Json& pair) : slot(pair.at(0)), offset(pair.at(1)) {}

  [[nodiscard]] void* in(const sdk::Call& call) const {
    void* start = slot == kWorkspace     ? call.workspace()
                  : slot >= kFirstOutput ? call.output(slot - kFirstOutput).data
                                         : call.input(slot).data;
    return static_cast<char*>(start) + offset;
  }

  int slot;
  int64_t offset;
};

/// The cubins that an instance has loaded. Unloading one stalls every thread, so they last until
/// shutdown.
class Modules {
 public:
  /// On the current device.
  void* function(const std::string& cubin, const std::string& name, const AicfDeviceInfo& device);

 private:
  struct Loaded {
    std::shared_ptr<void> module;
    void* function = nullptr;
  };

  std::mutex mutex_;
  std::map<std::pair<uint64_t, int32_t>, Loaded> loaded_;
};

Step kernel_step(const Json& step, void* function);
Step zeroing_step(const Json& step, const AicfDeviceInfo& device);
/// A call of a function in a tvm-ffi module.
Step ffi_step(const Json& step, const AicfDeviceInfo& device);

/// It stays loaded.
inline void* open_library(const std::string& file, int mode = RTLD_LOCAL) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_NODELETE | mode);
  if (library == nullptr) throw base::Error(AICF_ERROR, dlerror());
  return library;
}

/// Calls a C function that returns an int.
template <class... Arguments>
class Import {
 public:
  Import(void* library, const char* name)
      : function_(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))) {
    if (function_ == nullptr) throw base::Error(AICF_ERROR, dlerror());
  }
  int operator()(Arguments... arguments) const { return function_(arguments...); }

 private:
  int (*function_)(Arguments...);
};

}  // namespace aicf::script
