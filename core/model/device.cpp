#include "core/model/device.hpp"

#include <aicf/base/error.hpp>
#include <array>
#include <charconv>
#include <deque>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "formats/names.hpp"
#include "loader/nvidia_libraries.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/system.hpp"

namespace aicf::core {
namespace {

constexpr size_t kFenceBytes = 256;

std::atomic<bool> gpu_was_used = false;

struct TypicalGpu {
  int compute_capability;
  int64_t sm_count;
  int64_t shared_kib_per_block;
  int64_t shared_kib_per_sm;
  int64_t l2_mib;
  int64_t megahertz;
  int64_t gigabytes_per_second;
};
constexpr std::array<TypicalGpu, 9> kTypicalGpus{{{50, 24, 48, 64, 2, 1100, 290},
                                                  {70, 80, 96, 96, 6, 1530, 900},
                                                  {75, 40, 64, 64, 4, 1590, 320},
                                                  {80, 108, 163, 164, 40, 1410, 2040},
                                                  {86, 84, 99, 100, 6, 1740, 700},
                                                  {89, 142, 99, 100, 96, 2520, 860},
                                                  {90, 132, 227, 228, 50, 1980, 3350},
                                                  {100, 148, 227, 228, 126, 1965, 7700},
                                                  {120, 170, 99, 100, 96, 2410, 1790}}};

void add_gpu(std::deque<Device>& gpus, int ordinal) {
  enum Attribute {
    kKilohertz = 13,
    kSmCount = 16,
    kMemoryKilohertz = 36,
    kMemoryBusBits = 37,
    kL2Size = 38,
    kMajor = 75,
    kMinor = 76,
    kSharedPerSm = 81,
    kSharedPerBlock = 97
  };
  int handle = 0;
  platform::cuda::call("cuDeviceGet", &handle, ordinal);
  const auto get = [&](int attribute) {
    int value = 0;
    platform::cuda::call("cuDeviceGetAttribute", &value, attribute, handle);
    return value;
  };
  std::array<char, 256> model{};
  platform::cuda::call("cuDeviceGetName", model.data(), static_cast<int>(model.size()) - 1, handle);
  const int64_t transfers_per_second = int64_t{2000} * get(kMemoryKilohertz);  // two in a cycle
  const AicfDeviceInfo info{.struct_size = AICF_DEVICE_INFO_SIZE,
                            .compute_capability = 10 * get(kMajor) + get(kMinor),
                            .device = {AICF_DEVICE_CUDA, ordinal},
                            .name = nullptr,
                            .sm_count = get(kSmCount),
                            .shared_memory_per_block = get(kSharedPerBlock),
                            .shared_memory_per_sm = get(kSharedPerSm),
                            .l2_size = get(kL2Size),
                            .clock_rate = int64_t{1000} * get(kKilohertz),
                            .memory_bandwidth = transfers_per_second * get(kMemoryBusBits) / 8};
  gpus.emplace_back(info, model.data(), platform::cuda::version());
}

std::unique_ptr<std::deque<Device>> find_gpus() {
  int count = 0;
  platform::cuda::call("cuDeviceGetCount", &count);
  auto gpus = std::make_unique<std::deque<Device>>();
  for (int ordinal = 0; ordinal < count; ++ordinal) add_gpu(*gpus, ordinal);
  return gpus;
}

const std::deque<Device>& gpus() {
  platform::cuda::driver();
  static const auto* const all = find_gpus().release();
  return *all;
}

/// A CUdevResource that holds SMs.
struct alignas(8) SmResource {
  std::array<std::byte, 96> header;
  uint32_t sm_count;
  std::array<std::byte, 44> rest;
};

std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + prefix.size(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

[[noreturn]] void refuse(const std::string& why) { throw base::Error(AICF_INVALID_ARGUMENT, why); }

}  // namespace

Device::Device(const AicfDeviceInfo& info, std::string model, std::string driver_version)
    : info_(info), model_(std::move(model)), driver_version_(std::move(driver_version)) {
  info_.name = model_.c_str();
}

const Device& Device::cpu() {
  static const auto* const device = [] {
    AicfDeviceInfo info{};
    info.struct_size = AICF_DEVICE_INFO_SIZE;
    info.sm_count = std::max(std::thread::hardware_concurrency(), 1U);
    info.l2_size = platform::cpu_l2_size();
    return new Device(info, platform::cpu_model(), "");
  }();
  return *device;
}

const Device& Device::of(AicfDevice device) {
  const std::string index = std::to_string(device.index);
  if (device.kind == AICF_DEVICE_CPU) {
    if (device.index != 0) refuse("the CPU's device index is 0, not " + index);
    return cpu();
  }
  if (device.kind != AICF_DEVICE_CUDA) refuse("unknown device kind " + std::to_string(device.kind));
  if (static_cast<size_t>(device.index) >= gpus().size()) {
    refuse("there is no cuda:" + index +
           "; the last GPU is cuda:" + std::to_string(gpu_count() - 1));
  }
  return gpus()[static_cast<size_t>(device.index)];
}

const Device& Device::described(int compute_capability) {
  const std::string name = "sm_" + std::to_string(compute_capability);
  if (compute_capability < kTypicalGpus[0].compute_capability || compute_capability > 999) {
    refuse(name + " is no GPU architecture; sm_80 and sm_90 are");
  }
  TypicalGpu like{};
  for (const TypicalGpu& gpu : kTypicalGpus) {
    if (gpu.compute_capability <= compute_capability) like = gpu;
  }
  const AicfDeviceInfo info{.struct_size = AICF_DEVICE_INFO_SIZE,
                            .compute_capability = compute_capability,
                            .device = {AICF_DEVICE_CUDA, -1},
                            .name = nullptr,
                            .sm_count = like.sm_count,
                            .shared_memory_per_block = like.shared_kib_per_block << 10,
                            .shared_memory_per_sm = like.shared_kib_per_sm << 10,
                            .l2_size = like.l2_mib << 20,
                            .clock_rate = like.megahertz * 1'000'000,
                            .memory_bandwidth = like.gigabytes_per_second * 1'000'000'000};
  static auto* const mutex = new platform::Mutex;
  static auto* const devices = new std::map<int, Device>;
  const std::scoped_lock lock(*mutex);
  return devices->try_emplace(compute_capability, info, name, "").first->second;
}

const Device& Device::parse(std::string_view text) {
  if (text.empty()) {
    return gpu_count() > 0 && platform::cuda::why_too_old_for(loader::bundled_cuda_major()).empty()
               ? gpus()[0]
               : cpu();
  }
  if (text == "cpu") return cpu();
  if (const auto index = text == "cuda" ? 0 : number_after("cuda:", text)) {
    if (const std::string reason = platform::cuda::unavailable_reason(); !reason.empty()) {
      refuse("there is no " + std::string(text) + ": " + reason);
    }
    return of({AICF_DEVICE_CUDA, *index});
  }
  const std::string_view bare = text.substr(0, text.size() - (text.ends_with('a') ? 1 : 0));
  if (const auto compute_capability = number_after("sm_", bare)) {
    return described(*compute_capability);
  }
  refuse("unknown device " + base::quote(text) + "; give cpu, cuda, cuda:N or sm_NN");
}

int Device::gpu_count() {
  return platform::cuda::unavailable_reason().empty() ? static_cast<int>(gpus().size()) : 0;
}

std::string Device::name() const {
  if (!is_gpu()) return "cpu";
  return is_present() ? "cuda:" + std::to_string(id().index) : model_;
}

std::string Device::label() const {
  if (!is_gpu() || !is_present()) return name();
  return name() + " (sm_" + std::to_string(info_.compute_capability) + ")";
}

void* Device::primary_context() const {
  if (is_partition()) return whole_->primary_context();
  if (has_context(context_id_)) return context_;
  if (!is_present()) refuse(name() + " is only described, so nothing can run on it");

  const platform::cuda::Driver& driver = platform::cuda::driver();
  const std::scoped_lock turn(slow_lock_);
  if (has_context(context_id_)) return context_;
  const platform::cuda::RelaxedCapture relaxed;
  int handle = 0;
  platform::cuda::Handle context = nullptr;
  unsigned long long new_id = 0;
  platform::cuda::call("cuDeviceGet", &handle, id().index);
  platform::cuda::call("cuDevicePrimaryCtxRetain", &context, handle);
  platform::cuda::check(driver.get_context_id(context, &new_id), "reading the GPU's context");
  platform::cuda::call("cuCtxPushCurrent_v2", context);
  fence_ = nullptr;
  driver.allocate(&fence_, kFenceBytes);
  platform::cuda::call("cuCtxPopCurrent_v2", &context);
  gpu_was_used = true;
  context_ = context;
  context_id_ = new_id;
  return context;
}

bool Device::has_context(uint64_t id) const {
  void* const context = whole_->context_;
  unsigned long long current = 0;
  return context != nullptr && platform::cuda::is_open() &&
         platform::cuda::driver().get_context_id(context, &current) == platform::cuda::kSuccess &&
         current == id;
}

const Device& Device::partition_for(void* green) const {
  platform::cuda::Handle context = nullptr;
  unsigned long long green_id = 0;
  platform::cuda::call("cuCtxFromGreenCtx", &context, green);
  platform::cuda::check(platform::cuda::driver().get_context_id(context, &green_id),
                        "reading the green context");

  static auto* const turnstile = new platform::SlowLock;
  static auto* const partitions = new std::map<std::pair<void*, uint64_t>, Device>;
  const std::scoped_lock turn(*turnstile);
  auto found = partitions->find({context, green_id});
  if (found == partitions->end()) {
    constexpr int kSms = 1;
    SmResource resource{};
    int ordinal = 0;
    platform::cuda::Handle popped = nullptr;
    platform::cuda::call("cuGreenCtxGetDevResource", green, &resource, kSms);
    platform::cuda::call("cuCtxPushCurrent_v2", context);
    platform::cuda::try_call("cuCtxGetDevice", &ordinal);
    platform::cuda::call("cuCtxPopCurrent_v2", &popped);
    const Device& gpu = of({AICF_DEVICE_CUDA, ordinal});
    AicfDeviceInfo info = gpu.info_;
    info.sm_count = resource.sm_count;
    found = partitions->try_emplace({context, green_id}, info, gpu.model_, driver_version_).first;
    found->second.whole_ = &gpu;
    found->second.context_ = context;
  }
  return found->second.whole_ == this ? found->second : *this;
}

// Synchronising the context would invalidate any capture in it, and a stream that the caller gave
// may be destroyed by now. But before the driver frees memory, it waits for all queued work that
// could use it, and that is allowed during a capture. So a small block is kept just to be freed.
void Device::drain() const noexcept {
  try {
    if (!has_context(context_id_)) return;
    const RelaxedDeviceScope scope(*this);
    const std::scoped_lock turn(slow_lock_);
    void* next = nullptr;
    platform::cuda::driver().allocate(&next, kFenceBytes);
    if (fence_ != nullptr) {
      platform::cuda::driver().free(fence_);
    } else {
      platform::cuda::try_call(
          "cuCtxSynchronize");  // memory has run out, and nothing else would be safe
    }
    fence_ = next;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a dead context runs nothing
  }
}

void Device::drain_all() noexcept {
  if (!platform::cuda::is_open()) return;
  try {
    for (const Device& gpu : gpus()) gpu.drain();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): then no GPU was ever used
  }
}

bool Device::any_gpu_was_used() { return gpu_was_used; }

void DeviceScope::enter() {
  void* const primary = device_->primary_context();
  platform::cuda::driver().get_current_context(&previous_);
  if (!device_->is_partition() || previous_ != device_->context_) switch_to(primary);
}

void DeviceScope::enter(Stream stream) {
  void* const primary = device_->primary_context();
  const platform::cuda::Driver& driver = platform::cuda::driver();
  driver.get_current_context(&previous_);
  platform::cuda::Handle green =
      nullptr;  // a default stream is of the context that the caller has current
  if (driver.stream_get_green_context(stream, &green) == platform::cuda::kSuccess &&
      green != nullptr) {
    device_ = &device_->partition_for(green);
  }
  switch_to(device_->is_partition() ? device_->context_.load() : primary);
}

void DeviceScope::switch_to(void* context) {
  if (previous_ == context) return;
  const platform::cuda::Driver& driver = platform::cuda::driver();
  platform::cuda::check(driver.set_current_context(context), "making the device current");
  // The CUDA runtime would give a thread that has no context the first GPU's anyway.
  if (previous_ != nullptr || device_->id().index != 0 || device_->is_partition()) {
    restore_ = driver.set_current_context;
  }
}

}  // namespace aicf::core
