// The memory and the stream on which the checker launches a variant.
#pragma once

#include <optional>
#include <vector>

#include "core/model/device.hpp"
#include "harness/data/host_data.hpp"
#include "harness/data/memory.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::harness {

/// What outputs and workspace hold before a launch. Nothing: what the launch before left there.
struct Fill {
  std::optional<std::byte> outputs = kPoison;
  std::optional<std::byte> workspace = kPoison;
};

/// Every buffer, guards included, as a launch left it.
struct Snapshot {
  std::vector<HostBytes> buffers;
  std::byte output_fill = kPoison;  ///< what the outputs' guards and gaps should still hold
  bool workspace_guards_intact = true;
};

/// It serves case after case and keeps its memory, since allocating on a GPU is slow.
class Rig {
 public:
  /// With a `guard` of 0 each tensor gets an allocation of its exact size, as a memory checker
  /// needs.
  Rig(const core::Device& device, size_t guard);

  [[nodiscard]] size_t guard() const { return guard_; }
  [[nodiscard]] Stream stream() const { return stream_ ? stream_->get() : nullptr; }

  /// Makes room for a layout that has this rig's guard, at addresses that the last one did not
  /// have.
  void arrange(const Buffers& layout, uint64_t workspace_size);
  /// Enqueues the inputs and the fill. `data` is of the arranged layout or of one like it.
  void load(const HostData& data, const Fill& fill = {});
  /// The same, but only for what a launch writes.
  void reload_results(const HostData& data, const Fill& fill = {});
  void fill(const Fill& fill);

  /// The call on this rig's tensors, workspace and stream, with the attributes last loaded.
  [[nodiscard]] AicfCall call() const;
  void wait() const { memory_->wait(stream()); }
  /// Waits for the stream.
  [[nodiscard]] Snapshot read() const;

 private:
  struct Pool {
    Allocation memory;
    size_t size = 0;
  };

  std::byte* reserve(Pool& pool, Memory& memory, size_t size) const;
  [[nodiscard]] Memory& memory_of(const Buffer& buffer) const;

  std::unique_ptr<Memory> memory_;
  std::unique_ptr<Memory> host_memory_;
  std::optional<platform::cuda::OwnedStream> stream_;
  size_t guard_;
  size_t arrangements_ = 0;
  std::vector<Pool> pools_;
  std::vector<Pool> host_pools_;
  Pool workspace_pool_;

  const Buffers* layout_ = nullptr;
  std::vector<std::byte*> bases_;
  std::optional<Binding> binding_;
  const void* attr_ = nullptr;
  std::byte* workspace_ = nullptr;
  uint64_t workspace_size_ = 0;
  std::byte output_fill_ = kPoison;
};

}  // namespace aicf::harness
