#include "harness/data/host_data.hpp"

#include <fmt/core.h>

#include <new>

#include "harness/data/elements.hpp"
#include "harness/data/op_work.hpp"
#include "harness/data/special_values.hpp"
#include "platform/system.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif
#include "formats/tensor_spec.hpp"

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

bool is_given(const Buffer& buffer, const DataOptions& options) {
  return *buffer.input < options.given.size() && options.given[*buffer.input] != nullptr;
}

/// Half of them become values that lie just outside, or far outside, any tensor.
void spoil_indices(const TensorDesc& indices, base::Random random) {
  if (indices.dtype != AICF_I32 && indices.dtype != AICF_I64) return;
  for (int64_t position = base::element_count(indices); position-- > 0;) {
    const std::array values{int64_t{-1},      int64_t{INT32_MIN},      int64_t{INT32_MAX},
                            int64_t{1} << 24, random.between(0, 4096), random.between(-4096, 0)};
    if (position == 0 || random.one_in(2))
      base::store(indices, position, static_cast<double>(random.pick(values)));
  }
}

}  // namespace

void require_host_memory(double bytes) {
  if (bytes < 16 * kLarge) return;
  if (const double available = platform::available_memory(); bytes > available) {
    throw base::Error(
        AICF_INVALID_ARGUMENT,
        fmt::format("the tensors are too large for memory: they need {}, and the host "
                    "has {} free",
                    describe_bytes(bytes), describe_bytes(available)));
  }
}

HostBytes::HostBytes(size_t size) : size_(size) {
  require_host_memory(static_cast<double>(size));
  data_.reset(static_cast<std::byte*>(::operator new(size, kAlignment, std::nothrow)));
  if (data_ == nullptr) {
    throw base::Error(AICF_INVALID_ARGUMENT,
                      fmt::format("a tensor of {} is too large for memory",
                                  describe_bytes(static_cast<double>(size))));
  }
#ifdef __linux__
  // Faulting in small pages would take longer than filling them.
  if (size >= kLarge) madvise(data(), size, MADV_HUGEPAGE);
#endif
}

void HostBytes::Free::operator()(std::byte* data) const { ::operator delete(data, kAlignment); }

HostData::HostData(const Buffers& layout, const DataOptions& options)
    : layout_(&layout), images_(layout.buffers().size()) {
  const std::span<const Buffer> buffers = layout.buffers();
  for (size_t index = 0; index < buffers.size(); ++index) {
    if (buffers[index].format == nullptr) continue;
    auto& [strides, dense, bytes] = unpacked_[index] = {
        formats::dense_strides(base::shape_of(buffers[index].tensor)), buffers[index]};
    dense.tensor.format = AICF_FORMAT_STRIDED;
    dense.tensor.contiguous = 1;
    if (!strides.empty()) dense.tensor.stride = strides.data();
    dense.placement = Placement::of(dense.tensor, 0);
  }
  for (const bool by_op : {false, true}) {
    for (size_t index = 0; index < buffers.size(); ++index) {
      const Buffer& buffer = buffers[index];
      if (!buffer.input) continue;
      const bool is_filled =
          (buffer.operand->flags & AICF_OPERAND_NO_NOISE) != 0 && !is_given(buffer, options);
      if (is_filled != by_op) continue;
      make_image(index, options);
      if (by_op) fill_by_op(index, options);
    }
  }
  if (options.poison_gaps) poison_unread();
  if (options.spoilt_input)
    spoil_indices(*binding().inputs()[*options.spoilt_input], base::Random(options.seed));

  for (const auto& [index, unpacked] : unpacked_) {
    const Buffer& buffer = buffers[index];
    images_[index] = {HostBytes(buffer.placement.size),
                      buffer.placement.end - buffer.placement.begin};
    poison(images_[index].bytes.span());
    const TensorDesc strided = tensor_at(unpacked.buffer, unpacked.bytes.data());
    if (base::element_count(strided) == 0) continue;
    buffer.format->pack(buffer.format->user_data, &strided,
                        images_[index].bytes.data() + buffer.placement.origin);
  }
}

void HostData::make_image(size_t index, const DataOptions& options) {
  const auto unpacked = unpacked_.find(index);
  const Buffer& buffer =
      unpacked != unpacked_.end() ? unpacked->second.buffer : layout_->buffers()[index];
  const Placement& placement = buffer.placement;
  base::Random random(options.seed, *buffer.input);
  Image image{HostBytes(placement.size), placement.end - placement.begin};
  const std::span<std::byte> elements = image.bytes.span().subspan(placement.begin, image.period);
  poison(image.bytes.span().first(placement.begin));
  poison(image.bytes.span().subspan(placement.end));

  if (is_given(buffer, options)) {
    poison(elements);
    copy_elements(*options.given[*buffer.input], tensor_at(buffer, image.bytes.data()));
  } else if ((buffer.operand->flags & AICF_OPERAND_NO_NOISE) != 0) {
    poison(elements);
  } else {
    const size_t period = fill_with_noise(elements, buffer.tensor.dtype, options.kind, random);
    const bool special = add_special_values(tensor_at(buffer, image.bytes.data()), *buffer.operand,
                                            options.kind, random);
    if (options.poison_gaps && has_gaps(buffer)) {
      image.bytes = with_poisoned_gaps(buffer, image.bytes);
    } else if (!special && !options.poison_gaps) {
      image.period = period;
    }
  }
  if (unpacked != unpacked_.end()) {
    unpacked->second.bytes = std::move(image.bytes);
  } else {
    images_[index] = std::move(image);
  }
}

void HostData::fill_by_op(size_t buffer, const DataOptions& options) {
  const AicfOpDesc& op = layout_->op();
  const Buffer& target = layout_->buffers()[buffer];
  const Binding so_far = binding();
  Message message;
  AicfCall call = message.attach(so_far.call());
  call.flags = options.typical_indices ? AICF_CALL_TYPICAL_DATA : 0;
  const OpWork work(op, "input generator");
  if (op.fill(op.user_data, &call, *target.input,
              base::Random(options.seed, *target.input).next()) != AICF_OK) {
    throw NoTestData(AICF_ERROR, fmt::format("{} could not make test data for {}: {}", op.name,
                                             target.operand->name, message.str()));
  }
}

void HostData::poison_unread() {
  const AicfOpDesc& op = layout_->op();
  if (op.poison_unread == nullptr) return;
  const Binding values = binding();
  Message message;
  const AicfCall call = message.attach(values.call());
  if (op.poison_unread(op.user_data, &call) != AICF_OK) {
    throw NoTestData(AICF_ERROR,
                     fmt::format("{} could not make test data: {}", op.name, message.str()));
  }
}

Binding HostData::binding() const {
  std::vector<std::byte*> bases;
  bases.reserve(images_.size());
  for (const Image& image : images_) bases.push_back(image.bytes.data());
  Binding binding = Binding::for_op(*layout_, bases);
  for (const auto& [index, unpacked] : unpacked_) {
    if (unpacked.bytes.data() == nullptr) continue;
    binding.replace(*unpacked.buffer.input, tensor_at(unpacked.buffer, unpacked.bytes.data()));
  }
  return binding;
}

}  // namespace aicf::harness
