#include "platform/address_range.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <algorithm>
#include <map>

#include "platform/cuda/driver.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace aicf::platform {
namespace {

void require(bool succeeded, size_t bytes) {
  if (succeeded) return;
  throw base::Error(AICF_ERROR, "out of memory: cannot map " + std::to_string(bytes) + " bytes");
}

class HostRange : public AddressRange {
 public:
  explicit HostRange(size_t bytes) : size_(base::round_up(bytes, kPage)) {
#ifdef _WIN32
    data_ = VirtualAlloc(nullptr, size_, MEM_RESERVE, PAGE_NOACCESS);
    require(data_ != nullptr, size_);
#else
    data_ = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(data_ != MAP_FAILED, size_);
#endif
  }
  HostRange(const HostRange&) = delete;
  HostRange& operator=(const HostRange&) = delete;
  ~HostRange() override {
#ifdef _WIN32
    VirtualFree(data_, 0, MEM_RELEASE);
#else
    munmap(data_, size_);
#endif
  }

  [[nodiscard]] std::byte* data() const override { return static_cast<std::byte*>(data_); }

  void open(size_t offset, size_t bytes) override {
    std::byte* first = data() + offset / kPage * kPage;
    const size_t size = base::round_up(offset % kPage + bytes, kPage);
#ifdef _WIN32
    require(VirtualAlloc(first, size, MEM_COMMIT, PAGE_READWRITE) != nullptr, size);
#else
    require(mprotect(first, size, PROT_READ | PROT_WRITE) == 0, size);
#endif
  }

  void open_as_scratch(size_t offset, size_t bytes) override {
    open(offset, bytes);
#ifdef __linux__
    madvise(data_, size_, MADV_HUGEPAGE);  // small pages would take longer than the kernel does
#endif
  }

 private:
  size_t size_;
  void* data_;
};

class GpuRange : public AddressRange {
 public:
  GpuRange(int ordinal, size_t bytes)
      : location_{.ordinal = ordinal}, size_(base::round_up(bytes, kBlock)) {
    cuda::call("cuMemAddressReserve", &data_, size_, kGranule, uint64_t{0}, uint64_t{0});
  }
  GpuRange(const GpuRange&) = delete;
  GpuRange& operator=(const GpuRange&) = delete;
  ~GpuRange() override {
    cuda::try_call("cuCtxSynchronize");
    for (const auto& [offset, size] : mapped_) cuda::try_call("cuMemUnmap", data_ + offset, size);
    cuda::try_call("cuMemAddressFree", data_, size_);
  }

  [[nodiscard]] std::byte* data() const override { return data_; }

  void open(size_t offset, size_t bytes) override {
    for (size_t at = offset / kGranule * kGranule; at < offset + bytes; at += kGranule) {
      if (!mapped_.contains(at)) map(at, Physical(location_, kGranule));
    }
  }

  void open_as_scratch(size_t offset, size_t bytes) override {
    const Physical block(location_, kBlock);
    const Physical granule(location_, kGranule);
    const size_t end = base::round_up(offset + bytes, kGranule);
    for (size_t at = offset / kGranule * kGranule; at < end; at += mapped_.at(at)) {
      const auto next = mapped_.lower_bound(at);
      const size_t room = (next == mapped_.end() ? end : std::min(end, next->first)) - at;
      if (room != 0) map(at, room >= kBlock ? block : granule);
    }
  }

 private:
  static constexpr size_t kGranule = size_t{2} << 20;
  static constexpr size_t kBlock = size_t{64} << 20;

  struct Location {  // CUmemLocation
    int on_device = 1;
    int ordinal = 0;
  };

  /// Its memory lasts for as long as it is mapped anywhere.
  struct Physical {
    Physical(Location location, size_t bytes) : size(bytes) {
      const struct {  // CUmemAllocationProp
        int pinned = 1;
        int handle_types = 0;
        Location location;
        void* security = nullptr;
        uint64_t flags = 0;
      } properties{.location = location};
      cuda::call("cuMemCreate", &handle, size, &properties, uint64_t{0});
    }
    Physical(const Physical&) = delete;
    Physical& operator=(const Physical&) = delete;
    ~Physical() { cuda::try_call("cuMemRelease", handle); }

    size_t size;
    uint64_t handle = 0;
  };

  void map(size_t offset, const Physical& memory) {
    cuda::call("cuMemMap", data_ + offset, memory.size, size_t{0}, memory.handle, uint64_t{0});
    mapped_.emplace(offset, memory.size);
    const struct {  // CUmemAccessDesc
      Location location;
      int read_and_write = 3;
    } access{.location = location_};
    cuda::call("cuMemSetAccess", data_ + offset, memory.size, &access, size_t{1});
  }

  Location location_;
  size_t size_;
  std::byte* data_ = nullptr;
  std::map<size_t, size_t> mapped_;  // sizes by offset
};

}  // namespace

std::unique_ptr<AddressRange> AddressRange::of(AicfDevice device, size_t bytes) {
  if (device.kind == AICF_DEVICE_CUDA) return std::make_unique<GpuRange>(device.index, bytes);
  return std::make_unique<HostRange>(bytes);
}

}  // namespace aicf::platform
