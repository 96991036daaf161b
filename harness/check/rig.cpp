#include "harness/check/rig.hpp"

#include <cstring>

namespace aicf::harness {
namespace {

constexpr size_t kShifts = 61;
// Unlike anything that is in a tensor or its guards, so that copying past the end shows.
constexpr std::byte kWorkspaceGuard{0xC3};

}  // namespace

Rig::Rig(const core::Device& device, size_t guard)
    : memory_(Memory::of(device.id())),
      host_memory_(Memory::of(core::Device::cpu().id())),
      guard_(guard) {
  if (device.is_gpu()) stream_.emplace();
}

Memory& Rig::memory_of(const Buffer& buffer) const {
  return buffer.on_host() ? *host_memory_ : *memory_;
}

std::byte* Rig::reserve(Pool& pool, Memory& memory, size_t size) const {
  const size_t slack = guard_ == 0 ? 0 : kShifts * AICF_MAX_ALIGNMENT;
  if (guard_ == 0 || pool.size < size + slack) {
    const size_t room = guard_ == 0 ? size : std::max(size + slack, 2 * pool.size);
    pool = {};
    pool = {memory.allocate(room), room};
  }
  return pool.memory.get() + (guard_ == 0 ? 0 : arrangements_ % kShifts * AICF_MAX_ALIGNMENT);
}

void Rig::arrange(const Buffers& layout, uint64_t workspace_size) {
  wait();
  ++arrangements_;
  layout_ = &layout;
  pools_.resize(std::max(pools_.size(), layout.buffers().size()));
  host_pools_.resize(pools_.size());
  bases_.clear();
  for (const Buffer& buffer : layout.buffers()) {
    Pool& pool = (buffer.on_host() ? host_pools_ : pools_)[bases_.size()];
    bases_.push_back(reserve(pool, memory_of(buffer), buffer.placement.size));
  }
  binding_.emplace(layout, bases_);
  workspace_size_ = workspace_size;
  workspace_ = reserve(workspace_pool_, *memory_, workspace_size + 2 * guard_) + guard_;
  memory_->fill(workspace_ - guard_, kWorkspaceGuard, workspace_size + 2 * guard_, stream());
}

void Rig::load(const HostData& data, const Fill& fill) {
  for (size_t index = 0; index < bases_.size(); ++index) {
    const Buffer& buffer = layout_->buffers()[index];
    if (buffer.result) continue;
    memory_of(buffer).upload(bases_[index], data.image(index).bytes.span(), stream());
  }
  reload_results(data, fill);
}

void Rig::reload_results(const HostData& data, const Fill& fill) {
  attr_ = data.layout().problem().attr;
  for (size_t index = 0; index < bases_.size(); ++index) {
    const Buffer& buffer = layout_->buffers()[index];
    if (!buffer.result || !buffer.input) continue;
    memory_->upload(bases_[index], data.image(index).bytes.span(), stream());
  }
  this->fill(fill);
}

void Rig::fill(const Fill& fill) {
  if (fill.workspace) memory_->fill(workspace_, *fill.workspace, workspace_size_, stream());
  if (!fill.outputs) return;
  output_fill_ = *fill.outputs;
  for (size_t index = 0; index < bases_.size(); ++index) {
    const Buffer& buffer = layout_->buffers()[index];
    if (!buffer.input) memory_->fill(bases_[index], output_fill_, buffer.placement.size, stream());
  }
}

AicfCall Rig::call() const {
  AicfCall call = binding_->call();
  call.attr = attr_;
  // Every other case says so, since a kernel may load constant inputs in another way.
  for (const Buffer& buffer : layout_->buffers()) {
    if (buffer.input && !buffer.result && arrangements_ % 2 == 0)
      call.constant_inputs |= uint64_t{1} << *buffer.input;
  }
  call.workspace = workspace_;
  call.workspace_size = workspace_size_;
  call.stream = stream();
  return call;
}

Snapshot Rig::read() const {
  Snapshot snapshot{.buffers = {}, .output_fill = output_fill_};
  for (size_t index = 0; index < bases_.size(); ++index) {
    const Buffer& buffer = layout_->buffers()[index];
    const HostBytes& bytes = snapshot.buffers.emplace_back(buffer.placement.size);
    memory_of(buffer).download(bytes.span(), bases_[index], stream());
  }
  const std::vector<std::byte> intact(guard_, kWorkspaceGuard);
  std::vector<std::byte> found(guard_);
  for (const std::byte* guard : {workspace_ - guard_, workspace_ + workspace_size_}) {
    memory_->download(found, guard, stream());
    if (guard_ != 0 && std::memcmp(found.data(), intact.data(), guard_) != 0) {
      snapshot.workspace_guards_intact = false;
    }
  }
  return snapshot;
}

}  // namespace aicf::harness
