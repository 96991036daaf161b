// Owners of CUDA objects. Each is made and used with its device current (see DeviceScope), and
// throws ERROR when the driver fails. Destructors ignore failures.
#pragma once

#include <aicf/abi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "platform/cuda/driver.hpp"

namespace aicf::platform::cuda {

/// Frees a handle through the entry point of this name.
struct Destroy {
  const char* entry_point = nullptr;
  void operator()(Handle handle) const noexcept;
};
using Owned = std::unique_ptr<void, Destroy>;

/// Device memory, aligned to 256 bytes.
class Memory {
 public:
  Memory() = default;
  explicit Memory(uint64_t size);

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  Owned memory_;
  uint64_t size_ = 0;
};

/// Enqueues a copy between any two of host and device memory.
void copy_async(void* to, const void* from, uint64_t size, Stream stream);
/// Copies, and waits for the stream.
void copy(void* to, const void* from, uint64_t size, Stream stream = nullptr);
void fill_async(void* to, uint8_t byte, uint64_t size, Stream stream);

void synchronize(Stream stream);
/// Waits for every stream. It breaks any capture that is under way.
void synchronize_device();

/// The bytes of device memory that are free.
uint64_t free_memory();

/// A stream that does not wait for the default one, unless it is `blocking`.
class OwnedStream {
 public:
  explicit OwnedStream(bool blocking = false);
  [[nodiscard]] Stream get() const { return stream_.get(); }

 private:
  Owned stream_;
};

class Event {
 public:
  explicit Event(bool timed = true);

  void record(Stream stream) const;
  [[nodiscard]] double microseconds_since(const Event& start) const;
  [[nodiscard]] Handle get() const { return event_.get(); }

 private:
  Owned event_;
};

/// What `enqueue` puts on a stream, captured in the strictest mode and ready to replay.
class Graph {
 public:
  /// The capture is ended even if `enqueue` throws.
  Graph(Stream stream, const std::function<void()>& enqueue);

  void launch(Stream stream) const;
  /// Does ahead of time what would slow the first launch.
  void upload(Stream stream) const;
  [[nodiscard]] size_t node_count() const;
  [[nodiscard]] Handle get() const { return graph_.get(); }

 private:
  Owned graph_;
  Owned executable_;
};

/// Kernels from PTX text, a cubin or a fatbin.
class Module {
 public:
  explicit Module(const void* image);
  [[nodiscard]] Handle function(const char* name) const;

 private:
  Owned module_;
};

/// Enqueues a kernel on a one-dimensional grid. `arguments` points at each of its parameters.
void launch_packed(Handle function, unsigned blocks, unsigned threads, Stream stream,
                   void** arguments);

template <class... Arguments>
void launch(Handle function, unsigned blocks, unsigned threads, Stream stream,
            Arguments... arguments) {
  std::array<void*, sizeof...(Arguments)> pointers{static_cast<void*>(&arguments)...};
  launch_packed(function, blocks, threads, stream, pointers.data());
}

}  // namespace aicf::platform::cuda
