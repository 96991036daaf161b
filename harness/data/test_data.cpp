#include "harness/data/test_data.hpp"

#include <aicf/base/portable.hpp>

#include "harness/data/elements.hpp"
#include "harness/data/sampling.hpp"
#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

constexpr int64_t kFewestSamples = 64;
constexpr int64_t kMostSamples = 8192;
constexpr size_t kMostSuspects = 64;

/// From one copy of a buffer to the next.
size_t pitch_of(const Buffer& buffer) {
  return base::round_up(std::max<size_t>(buffer.placement.size, 1), AICF_MAX_ALIGNMENT);
}

std::array<std::span<std::byte>, 2> guards_of(const Buffer& buffer, std::byte* base) {
  const Placement& placement = buffer.placement;
  return {{{base, placement.begin}, {base + placement.end, placement.size - placement.end}}};
}

/// Refuses before anything is filled, so that too large a problem fails at once.
std::vector<Allocation> allocate(const Buffers& layout, size_t copies, Memory& device,
                                 Memory& host) {
  const bool on_cpu = layout.problem().device->device.kind == AICF_DEVICE_CPU;
  double host_bytes = 0;
  for (const Buffer& buffer : layout.buffers()) {
    const size_t on_host = (buffer.input ? 1 : 0) + (on_cpu || buffer.on_host() ? copies : 0);
    host_bytes += static_cast<double>(pitch_of(buffer)) * static_cast<double>(on_host);
  }
  require_host_memory(host_bytes);
  std::vector<Allocation> allocations;
  for (const Buffer& buffer : layout.buffers()) {
    allocations.push_back((buffer.on_host() ? host : device).allocate(pitch_of(buffer) * copies));
  }
  return allocations;
}

}  // namespace

TestData::TestData(const core::Op& op, const AicfCall& problem, double flops,
                   const Options& options)
    : layout_(op, problem, options.guard),
      flops_(script_of(op) != nullptr ? 0 : flops),  // Python computes every element anyway
      reference_work_(options.reference_work),
      seed_(options.seed),
      validator_(Validator::of(op)),
      device_memory_(Memory::of(problem.device->device)),
      host_memory_(Memory::of({AICF_DEVICE_CPU, 0})),
      allocations_(allocate(layout_, options.copies, *device_memory_, *host_memory_)),
      host_data_(layout_, {.seed = options.seed,
                           .typical_indices = options.typical_indices,
                           .given = options.given}) {
  std::vector<std::byte*> bases(allocations_.size());
  for (size_t copy = 0; copy < options.copies; ++copy) {
    for (size_t buffer = 0; buffer < bases.size(); ++buffer) bases[buffer] = base(copy, buffer);
    bindings_.emplace_back(layout_, bases);
  }
  restore(nullptr);
  device_memory_->wait(nullptr);
}

std::byte* TestData::base(size_t copy, size_t buffer) const {
  return allocations_[buffer].get() + copy * pitch_of(layout_.buffers()[buffer]);
}

Memory& TestData::memory_of(size_t buffer) const {
  return layout_.buffers()[buffer].on_host() ? *host_memory_ : *device_memory_;
}

void TestData::initialise(size_t copy, size_t buffer, Stream stream) {
  const Placement& placement = layout_.buffers()[buffer].placement;
  const HostData::Image& image = host_data_.image(buffer);
  std::byte* elements = base(copy, buffer) + placement.begin;
  const size_t bytes = placement.end - placement.begin;
  Memory& memory = memory_of(buffer);
  if (layout_.buffers()[buffer].input) {
    memory.upload(elements, image.bytes.span().subspan(placement.begin, image.period), stream);
    memory.repeat(elements, image.period, bytes, stream);
  } else {
    memory.fill(elements, kPoison, bytes, stream);
  }
}

void TestData::reset(size_t copy, Stream stream) {
  for (size_t buffer = 0; buffer < allocations_.size(); ++buffer) {
    if (layout_.buffers()[buffer].result) initialise(copy, buffer, stream);
  }
}

void TestData::restore(Stream stream) {
  for (size_t buffer = 0; buffer < allocations_.size(); ++buffer) {
    const size_t pitch = pitch_of(layout_.buffers()[buffer]);
    for (const std::span<std::byte> guard : guards_of(layout_.buffers()[buffer], base(0, buffer))) {
      memory_of(buffer).fill(guard.data(), kPoison, guard.size(), stream);
    }
    initialise(0, buffer, stream);
    memory_of(buffer).repeat(base(0, buffer), pitch, pitch * copies(), stream);
  }
}

const std::vector<Expected>& TestData::expected(AicfPrecision precision) {
  if (const auto known = expected_.find(precision); known != expected_.end()) return known->second;
  std::vector<Expected> results;
  for (size_t index = 0; index < allocations_.size(); ++index) {
    const Buffer& buffer = layout_.buffers()[index];
    if (!buffer.result) continue;
    const int64_t count = std::clamp(affordable_elements(buffer, flops_, reference_work_),
                                     kFewestSamples, kMostSamples);
    const size_t threads =
        base::element_count(buffer.tensor) > kMostSamples ? platform::usable_cores() : 1;
    results.emplace_back(host_data_, index,
                         sample_positions(base::shape_of(buffer.tensor), count, seed_), precision,
                         threads);
  }
  return expected_.emplace(precision, std::move(results)).first->second;
}

std::optional<Mismatch> TestData::verify(size_t copy, AicfPrecision precision, Stream stream) {
  for (const Expected& result : expected(precision)) {
    const size_t buffer = result.buffer();
    const size_t element_size = gathered_size(layout_.buffers()[buffer].tensor.dtype);
    std::optional<Mismatch> mismatch = result.compare(
        device_memory_->gather(base(copy, buffer), result.offsets(), element_size, stream));
    if (!mismatch) mismatch = find_unwritten(copy, buffer, precision, stream);
    if (mismatch) return mismatch;
  }
  if (!validator_) return std::nullopt;
  const std::vector<HostTensor> results = download(copy, stream);
  std::vector<TensorDesc> tensors(results.size());
  std::ranges::transform(results, tensors.begin(), &HostTensor::tensor);
  const std::optional<std::string> objection = validator_->objection(host_data_, tensors);
  if (!objection) return std::nullopt;
  return Mismatch{.operand = {}, .coordinates = {}, .objection = *objection};
}

// The gaps between elements keep their poison. Any more of it is either an element that was not
// written or, in an integer dtype, a true -1, so the reference has the last word.
std::optional<Mismatch> TestData::find_unwritten(size_t copy, size_t index, AicfPrecision precision,
                                                 Stream stream) {
  const Buffer& buffer = layout_.buffers()[index];
  const size_t element_size = base::dtype_size(buffer.tensor.dtype);
  if (buffer.input || element_size == 0) return std::nullopt;
  const size_t span = (buffer.placement.end - buffer.placement.begin) / element_size;
  const size_t gaps = span - static_cast<size_t>(base::element_count(buffer.tensor));
  const std::byte* elements = base(copy, index) + buffer.placement.begin;
  if (device_memory_->count_poison(elements, span, element_size, stream) == gaps) {
    return std::nullopt;
  }
  const HostBytes bytes(buffer.placement.size);
  device_memory_->download(bytes.span(), base(copy, index), stream);
  const Expected suspects(host_data_, index,
                          suspect_positions(buffer, bytes.data(), nullptr, kPoison, kMostSuspects),
                          precision, platform::usable_cores());
  return suspects.compare(suspects.gather(bytes.data()));
}

std::optional<std::string> TestData::find_stray_write(size_t copy, Stream stream) {
  for (size_t index = 0; index < allocations_.size(); ++index) {
    const Buffer& buffer = layout_.buffers()[index];
    for (const std::span<std::byte> guard : guards_of(buffer, base(copy, index))) {
      if (memory_of(index).count_poison(guard.data(), guard.size(), 1, stream) != guard.size()) {
        return buffer.operand->name;
      }
    }
  }
  return std::nullopt;
}

std::vector<TestData::HostTensor> TestData::download(size_t copy, Stream stream) {
  std::vector<HostTensor> results;
  for (uint32_t operand = 0; operand < layout_.op().num_operands; ++operand) {
    const auto buffer =
        std::ranges::find(layout_.buffers(), std::optional(operand), &Buffer::result);
    if (buffer == layout_.buffers().end()) continue;
    HostBytes bytes(buffer->placement.size);
    device_memory_->download(bytes.span(), base(copy, buffer - layout_.buffers().begin()), stream);
    const TensorDesc tensor = tensor_at(*buffer, bytes.data());
    results.push_back({layout_.op().operands[operand]->name, tensor, std::move(bytes)});
  }
  return results;
}

}  // namespace aicf::harness
