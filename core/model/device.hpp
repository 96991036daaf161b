// The CPU, the GPUs that are here, and GPUs that are only described.
#pragma once

#include <aicf/abi.h>

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "platform/cuda/driver.hpp"
#include "platform/process.hpp"

namespace aicf::core {

/// Each is made once and lives as long as the process, so references to it never dangle.
class Device {
 public:
  static const Device& cpu();
  /// Throws ERROR if there is no usable driver, and INVALID_ARGUMENT if there is no such device.
  static const Device& of(AicfDevice device);
  /// A typical GPU of a compute capability, such as 90. Nothing can be prepared or run on it.
  static const Device& described(int compute_capability);
  /// "cpu", "cuda", "cuda:N" or "sm_NN"; "" is the first GPU if the bundled plugins can use it, and
  /// else the CPU. Throws INVALID_ARGUMENT, also for a GPU that is not there.
  static const Device& parse(std::string_view text);
  /// 0 without a driver.
  static int gpu_count();

  Device(const AicfDeviceInfo& info, std::string model, std::string driver_version);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  [[nodiscard]] const AicfDeviceInfo& info() const { return info_; }
  [[nodiscard]] AicfDevice id() const { return info_.device; }
  [[nodiscard]] bool is_gpu() const { return info_.device.kind == AICF_DEVICE_CUDA; }
  [[nodiscard]] bool is_present() const { return info_.device.index >= 0; }

  /// As `parse` reads it: "cpu", "cuda:0" or "sm_90".
  [[nodiscard]] std::string name() const;
  /// For messages: "cpu", "cuda:0 (sm_90)" or "sm_90".
  [[nodiscard]] std::string label() const;
  /// Such as "NVIDIA H100 80GB HBM3". Timings carry over between devices of one model.
  [[nodiscard]] const std::string& model() const { return model_; }
  /// The CUDA version that the driver serves, such as "13.0"; empty for the CPU.
  [[nodiscard]] const std::string& driver_version() const { return driver_version_; }

  /// The part of this GPU that a green context has: the same device, with fewer SMs.
  [[nodiscard]] bool is_partition() const { return whole_ != this; }
  [[nodiscard]] const Device& whole() const { return *whole_; }

  /// Waits for all work that is queued on the device, without disturbing a stream capture. Other
  /// threads' launches wait meanwhile, so only core/model/deferred.hpp and the harness call it.
  void drain() const noexcept;
  /// The same for every GPU that aicf has used.
  static void drain_all() noexcept;
  static bool any_gpu_was_used();

  /// A GPU's CUcontext, retained on first use and again after a reset.
  [[nodiscard]] void* primary_context() const;
  /// The id of what `primary_context` last gave, or 0. It is another after each reset.
  [[nodiscard]] uint64_t context_id() const { return whole_->context_id_; }
  /// Whether the primary context still is the one of that id. If not, a reset has destroyed all
  /// that was made in it, and the handles of those things must not be used even to free them.
  [[nodiscard]] bool has_context(uint64_t id) const;

 private:
  friend class DeviceScope;

  /// This GPU itself, if the green context is another's.
  [[nodiscard]] const Device& partition_for(void* green) const;

  AicfDeviceInfo info_;
  std::string model_;
  std::string driver_version_;
  const Device* whole_ = this;
  mutable std::atomic<void*> context_ = nullptr;  // for a partition, only to be compared
  mutable std::atomic<uint64_t> context_id_ = 0;
  mutable platform::SlowLock slow_lock_;
  mutable void* fence_ = nullptr;  // see `drain`
};

/// Makes a GPU's primary context current on this thread while it lives. It does nothing for the
/// CPU, or for a partition whose green context is current. It throws INVALID_ARGUMENT for a GPU
/// that is only described.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device) : device_(&device) {
    if (device.is_gpu()) enter();
  }
  /// For work on a stream. If that is of a green context, it makes that one current.
  DeviceScope(const Device& device, Stream stream) : device_(&device) {
    if (device.is_gpu()) enter(stream);
  }
  ~DeviceScope() {
    if (restore_ != nullptr) restore_(previous_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

  /// The device, or the stream's partition of it.
  [[nodiscard]] const Device& device() const { return *device_; }

 private:
  void enter();
  void enter(Stream stream);
  void switch_to(void* context);

  const Device* device_;
  int (*restore_)(void* context) = nullptr;
  void* previous_ = nullptr;
};

/// A DeviceScope in which allocating, freeing and loading code break no stream capture.
class RelaxedDeviceScope {
 public:
  explicit RelaxedDeviceScope(const Device& device) : scope_(device) {
    if (device.is_gpu()) relaxed_.emplace();
  }

 private:
  DeviceScope scope_;
  std::optional<platform::cuda::RelaxedCapture> relaxed_;
};

}  // namespace aicf::core
