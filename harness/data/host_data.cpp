#include "harness/data/host_data.hpp"

#include <fmt/core.h>

#include <new>

#include "core/platform/system.hpp"
#include "harness/data/elements.hpp"
#include "harness/data/special_values.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace aicf::harness {
namespace {

constexpr std::align_val_t kAlignment{4096};
constexpr size_t kLarge = size_t{8} << 20;

void poison(std::span<std::byte> bytes) { std::fill_n(bytes.data(), bytes.size(), kPoison); }

HostBytes with_poisoned_gaps(const Buffer& buffer, const HostBytes& dense) {
  HostBytes bytes(dense.size());
  poison(bytes.span());
  copy_elements(tensor_at(buffer, dense.data()), tensor_at(buffer, bytes.data()));
  return bytes;
}

}  // namespace

void require_host_memory(double bytes) {
  if (bytes < 16 * kLarge) return;
  if (const double available = core::system::available_memory(); bytes > available) {
    throw sdk::Error(AICF_INVALID_ARGUMENT,
                     fmt::format("the tensors are too large for memory: they need {}, and the host "
                                 "has {} free",
                                 describe_bytes(bytes), describe_bytes(available)));
  }
}

HostBytes::HostBytes(size_t size) : size_(size) {
  require_host_memory(static_cast<double>(size));
  data_.reset(static_cast<std::byte*>(::operator new(size, kAlignment, std::nothrow)));
  if (data_ == nullptr) {
    throw sdk::Error(AICF_INVALID_ARGUMENT, fmt::format("a tensor of {} is too large for memory",
                                                        describe_bytes(static_cast<double>(size))));
  }
#ifdef __linux__
  // Faulting in small pages would take longer than filling them.
  if (size >= kLarge) madvise(data(), size, MADV_HUGEPAGE);
#endif
}

void HostBytes::Free::operator()(std::byte* data) const { ::operator delete(data, kAlignment); }

HostData::HostData(const Layout& layout, const DataOptions& options) : layout_(&layout) {
  for (size_t buffer = 0; buffer < layout.buffers().size(); ++buffer) {
    images_.push_back(layout.buffers()[buffer].input ? make_image(buffer, options) : Image{});
  }
}

HostData::Image HostData::make_image(size_t index, const DataOptions& options) const {
  const Buffer& buffer = layout_->buffers()[index];
  const Placement& placement = buffer.placement;
  Random random(options.seed, *buffer.input);
  Image image{HostBytes(placement.size), placement.end - placement.begin};
  const std::span<std::byte> elements = image.bytes.span().subspan(placement.begin, image.period);
  poison(image.bytes.span().first(placement.begin));
  poison(image.bytes.span().subspan(placement.end));

  if (*buffer.input < options.given.size() && options.given[*buffer.input] != nullptr) {
    poison(elements);
    copy_elements(*options.given[*buffer.input], tensor_at(buffer, image.bytes.data()));
  } else if ((buffer.operand->flags & AICF_OPERAND_NO_NOISE) != 0) {
    poison(elements);
    fill_by_op(index, image.bytes.data(), random.next());
  } else {
    const size_t period = fill_with_noise(elements, buffer.tensor.dtype, options.kind, random);
    const bool special = add_special_values(tensor_at(buffer, image.bytes.data()), *buffer.operand,
                                            options.kind, random);
    if (options.poison_gaps && has_gaps(buffer)) {
      image.bytes = with_poisoned_gaps(buffer, image.bytes);
    } else if (!special) {
      image.period = period;
    }
  }
  return image;
}

void HostData::fill_by_op(size_t buffer, std::byte* base, uint64_t seed) const {
  const AicfOpDesc& op = layout_->op();
  const Buffer& target = layout_->buffers()[buffer];
  std::vector<std::byte*> bases(layout_->buffers().size());
  bases[buffer] = base;
  const Binding binding = Binding::for_op(*layout_, bases);
  Message message;
  const AicfCall call = message.attach(binding.call());
  if (op.fill(op.user_data, &call, *target.input, seed) != AICF_OK) {
    throw NoTestData(AICF_ERROR, fmt::format("{} could not make test data for {}: {}", op.name,
                                             target.operand->name, message.str()));
  }
}

Binding HostData::binding() const {
  std::vector<std::byte*> bases;
  bases.reserve(images_.size());
  for (const Image& image : images_) bases.push_back(image.bytes.data());
  return Binding::for_op(*layout_, bases);
}

}  // namespace aicf::harness
