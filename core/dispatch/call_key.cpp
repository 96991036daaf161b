#include "core/dispatch/call_key.hpp"

#include <xxhash.h>

#include <cstring>

namespace aicf::core {
namespace {

constexpr uint64_t kDemandBits = 0xFF;
constexpr size_t kWordsPerList = sizeof(AicfIntList) / sizeof(uint64_t);

constexpr uint64_t pack(int32_t low, uint32_t high) {
  return static_cast<uint32_t>(low) | uint64_t{high} << 32;
}

size_t most_words(const RequestView& request, std::string_view forced_variant) {
  return 1 + 3 * request.tensors().size() + 2 * request.total_rank() +
         (1 + kWordsPerList) * request.op().attributes().size() + forced_variant.size() / 8 + 1;
}

/// The address bits that may be set, then the output that it aliases, then its rank. Never 0.
uint64_t head_word(const TensorDesc& tensor, int aliased_output) {
  const uint64_t misalignment = (0 - alignment_of(tensor.data)) & kDemandBits;
  return misalignment | pack((aliased_output + 2) << 8, static_cast<uint32_t>(tensor.ndim));
}

uint64_t* write_layout(uint64_t* out, const TensorDesc& tensor) {
  *out++ = pack(tensor.dtype, tensor.format);
  *out++ = pack(tensor.device.kind, static_cast<uint32_t>(tensor.device.index));
  for (int i = 0, rank = tensor.ndim; i < rank; ++i) {
    const int64_t length = tensor.shape[i];
    *out++ = static_cast<uint64_t>(length);
    *out++ = length == 1 ? 0 : static_cast<uint64_t>(tensor.stride[i]);
  }
  return out;
}

uint64_t* write_bytes(uint64_t* out, const void* bytes, size_t size) {
  if (size == 0) return out;
  uint64_t* const end = out + (size + 7) / 8;
  end[-1] = 0;
  std::memcpy(out, bytes, size);
  return end;
}

}  // namespace

CallKey::CallKey(const RequestView& request, std::string_view forced_variant)
    : words_(most_words(request, forced_variant)) {
  const Op& op = request.op();
  const auto tensors = request.tensors();
  uint64_t* const start = words_.data();
  uint64_t* demand = start;
  const size_t demand_words = tensors.size() + op.run_time_attribute_count();
  uint64_t* out = start + demand_words;

  *out++ = reinterpret_cast<uintptr_t>(&op);
  for (size_t slot = 0, input_count = op.inputs().size(); slot < tensors.size(); ++slot) {
    if (const TensorDesc* tensor = tensors[slot]) {
      *demand++ = head_word(*tensor, slot < input_count ? request.aliased_output(slot) : -1);
      out = write_layout(out, *tensor);
    } else {
      *demand++ = 0;
    }
  }
  for (const Op::Attribute& field : op.attributes()) {
    const std::byte* value = request.value_of(field);
    if (field.read_at_launch) {
      *demand++ = field.equal(value, &op.default_attr()[field.offset]) ? 0 : 1;
    } else if (field.is_list()) {
      out = write_bytes(out, value, field.used_size(value));
    } else {
      *out++ = field.first_word(value);
    }
  }
  out = write_bytes(out, forced_variant.data(), forced_variant.size());
  size_ = static_cast<size_t>(out - start);
  demand_words_ = demand_words;
}

uint64_t CallKey::hash() const { return XXH3_64bits(words_.data(), size_ * sizeof(uint64_t)); }

bool CallKey::fits(std::span<const uint64_t> planned) const {
  if (planned.size() != size_) return false;
  const uint64_t* words = words_.data();
  uint64_t differences = 0;
  for (size_t i = 0; i < demand_words_; ++i) {
    differences |= (words[i] | (planned[i] & kDemandBits)) ^ planned[i];
  }
  for (size_t i = demand_words_; i < size_; ++i) differences |= words[i] ^ planned[i];
  return differences == 0;
}

}  // namespace aicf::core
