// The cuDNN handles of each CUDA context, made when first needed.
#pragma once

#include <cudnn.h>

#include <mutex>

namespace aicf::cudnn {

/// A handle holds a stream and is not thread-safe, so its users take turns.
class Handle {
 public:
  Handle();

  template <class Use>
  void with(cudaStream_t stream, Use&& use) {
    const std::scoped_lock lock(mutex_);
    set_stream(stream);
    use(handle_);
  }

 private:
  void set_stream(cudaStream_t stream);

  cudnnHandle_t handle_ = nullptr;
  std::mutex mutex_;
};

/// None is ever destroyed, since cudnnDestroy synchronises the device: that would stall other
/// threads, and invalidate their captures. So all instances of the plugin share them.
struct Handles {
  /// Those of the current context. After a device reset, they are new ones.
  static Handles& current();

  Handle for_compiling;  // apart, so that no launch waits for the compiler
  Handle for_launching;
};

}  // namespace aicf::cudnn
