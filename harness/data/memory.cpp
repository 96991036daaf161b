#include "harness/data/memory.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <optional>

#include "harness/data/host_data.hpp"
#include "harness/data/scan_kernels.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::harness {
namespace {

template <class Owner>
Allocation allocation_of(size_t bytes) {
  const auto owner = std::make_shared<Owner>(std::max<size_t>(bytes, 1));
  return {owner, owner->data()};
}

template <class Word>
uint64_t count_full_words(const std::byte* words, size_t count) {
  uint64_t found = 0;
  for (size_t index = 0; index < count; ++index) {
    Word word;
    std::memcpy(&word, words + index * sizeof word, sizeof word);
    found += word == std::numeric_limits<Word>::max() ? 1 : 0;
  }
  return found;
}

class CpuMemory : public Memory {
 public:
  Allocation allocate(size_t bytes) override { return allocation_of<HostBytes>(bytes); }
  void upload(std::byte* to, std::span<const std::byte> from, Stream /*stream*/) override {
    std::copy_n(from.data(), from.size(), to);
  }
  void download(std::span<std::byte> to, const std::byte* from, Stream /*stream*/) override {
    std::copy_n(from, to.size(), to.data());
  }
  void copy(std::byte* to, const std::byte* from, size_t bytes, Stream /*stream*/) override {
    std::copy_n(from, bytes, to);
  }
  void fill(std::byte* to, std::byte value, size_t bytes, Stream /*stream*/) override {
    std::fill_n(to, bytes, value);
  }
  void wait(Stream /*stream*/) override {}

  uint64_t count_poison(const std::byte* elements, size_t count, size_t element_size,
                        Stream /*stream*/) override {
    switch (element_size) {
      case 1: return count_full_words<uint8_t>(elements, count);
      case 2: return count_full_words<uint16_t>(elements, count);
      case 4: return count_full_words<uint32_t>(elements, count);
      default: return count_full_words<uint64_t>(elements, count);
    }
  }

  std::vector<std::byte> gather(const std::byte* base, std::span<const uint64_t> offsets,
                                size_t element_size, Stream /*stream*/) override {
    std::vector<std::byte> elements(offsets.size() * element_size);
    std::byte* next = elements.data();
    for (const uint64_t offset : offsets) next = std::copy_n(base + offset, element_size, next);
    return elements;
  }
};

class GpuMemory : public Memory {
 public:
  Allocation allocate(size_t bytes) override {
    try {
      return allocation_of<platform::cuda::Memory>(bytes);
    } catch (const base::Error&) {
      const uint64_t available = platform::cuda::free_memory();
      if (bytes < available) throw;
      throw base::Error(AICF_INVALID_ARGUMENT,
                        fmt::format("a tensor of {} is too large for memory: the GPU has {} free",
                                    describe_bytes(static_cast<double>(bytes)),
                                    describe_bytes(static_cast<double>(available))));
    }
  }
  void upload(std::byte* to, std::span<const std::byte> from, Stream stream) override {
    copy(to, from.data(), from.size(), stream);  // the driver stages pageable memory at once
  }
  void download(std::span<std::byte> to, const std::byte* from, Stream stream) override {
    copy(to.data(), from, to.size(), stream);
    wait(stream);
  }
  void copy(std::byte* to, const std::byte* from, size_t bytes, Stream stream) override {
    if (bytes != 0) platform::cuda::copy_async(to, from, bytes, stream);
  }
  void fill(std::byte* to, std::byte value, size_t bytes, Stream stream) override {
    if (bytes != 0) platform::cuda::fill_async(to, static_cast<uint8_t>(value), bytes, stream);
  }
  void wait(Stream stream) override { platform::cuda::synchronize(stream); }

  uint64_t count_poison(const std::byte* elements, size_t count, size_t element_size,
                        Stream stream) override {
    uint64_t total = 0;
    std::byte* counter = scratch(sizeof total);
    fill(counter, std::byte{0}, sizeof total, stream);
    launch("count_poison", count, stream, elements, uint64_t{count}, uint64_t{element_size},
           counter);
    download(std::as_writable_bytes(std::span(&total, 1)), counter, stream);
    return total;
  }

  std::vector<std::byte> gather(const std::byte* base, std::span<const uint64_t> offsets,
                                size_t element_size, Stream stream) override {
    std::vector<std::byte> elements(offsets.size() * element_size);
    std::byte* device_offsets = scratch(offsets.size_bytes() + elements.size());
    std::byte* gathered = device_offsets + offsets.size_bytes();
    upload(device_offsets, std::as_bytes(offsets), stream);
    launch("gather", elements.size(), stream, base, device_offsets, uint64_t{elements.size()},
           uint64_t{element_size}, gathered);
    download(elements, gathered, stream);
    return elements;
  }

 private:
  template <class... Arguments>
  void launch(const char* kernel, size_t items, Stream stream, Arguments... arguments) {
    constexpr unsigned kThreads = 256;
    constexpr size_t kMostBlocks = 4096;
    if (items == 0) return;
    if (!kernels_) kernels_.emplace(kScanKernels);
    const auto blocks =
        static_cast<unsigned>(std::min(base::ceil_div(items, kThreads), kMostBlocks));
    platform::cuda::launch(kernels_->function(kernel), blocks, kThreads, stream, arguments...);
  }

  /// Each use ends by waiting, so one buffer serves them all.
  std::byte* scratch(size_t bytes) {
    if (scratch_.size() < bytes) scratch_ = platform::cuda::Memory(bytes);
    return scratch_.data();
  }

  std::optional<platform::cuda::Module> kernels_;
  platform::cuda::Memory scratch_;
};

}  // namespace

std::unique_ptr<Memory> Memory::of(AicfDevice device) {
  if (device.kind == AICF_DEVICE_CUDA) return std::make_unique<GpuMemory>();
  return std::make_unique<CpuMemory>();
}

void Memory::repeat(std::byte* data, size_t period, size_t bytes, Stream stream) {
  for (size_t filled = period; filled < bytes; filled *= 2) {
    copy(data + filled, data, std::min(filled, bytes - filled), stream);
  }
}

}  // namespace aicf::harness
