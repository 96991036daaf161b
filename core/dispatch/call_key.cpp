#include "core/dispatch/call_key.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace aicf::core {
namespace {

constexpr uint64_t kDemandBits = 0xFF;
constexpr size_t kWordsPerList = sizeof(AicfIntList) / sizeof(uint64_t);

/// Hashes words as it writes them. Reading them back in wider loads, as a hash library would,
/// stalls the processor for longer than the rest of the key takes.
class Writer {
 public:
  explicit Writer(uint64_t* start) : next_(start) {}

  void put(uint64_t word) {
    *next_++ = word;
    sum_ = std::rotl(sum_, 23) + word;
  }
  void put(int32_t low, uint32_t high) { put(static_cast<uint32_t>(low) | uint64_t{high} << 32); }

  void put_bytes(const void* bytes, size_t size) {
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const std::byte*>(bytes) + done,
                  std::min(size - done, sizeof word));
      put(word);
    }
  }

  [[nodiscard]] const uint64_t* end() const { return next_; }
  [[nodiscard]] uint64_t sum() const { return sum_; }

 private:
  uint64_t* next_;
  uint64_t sum_ = 0;
};

/// Spreads every bit into the low ones, which index a table.
uint64_t mix(uint64_t sum) {
  const uint64_t product = (sum ^ sum >> 32) * kGoldenRatio;
  return product ^ product >> 32;
}

size_t most_words(const RequestView& request, std::string_view forced_variant) {
  return 1 + 3 * request.tensors().size() + 2 * request.total_rank() +
         kWordsPerList * request.op().attributes().size() + forced_variant.size() / 8 + 1;
}

/// The address bits that may be set, the output that it aliases, and its rank. It is never 0.
void put_demand(Writer& out, const TensorDesc& tensor, int aliased_output) {
  const auto misalignment = static_cast<int>((0 - alignment_of(tensor.data)) & kDemandBits);
  out.put(misalignment | (aliased_output + 2) << 8, static_cast<uint32_t>(tensor.ndim));
}

void put_layout(Writer& out, const TensorDesc& tensor) {
  out.put(tensor.dtype, tensor.format);
  out.put(tensor.device.kind, static_cast<uint32_t>(tensor.device.index));
  for (int i = 0, rank = tensor.ndim; i < rank; ++i) {
    const int64_t length = tensor.shape[i];
    out.put(static_cast<uint64_t>(length));
    out.put(length == 1 ? 0 : static_cast<uint64_t>(tensor.stride[i]));
  }
}

}  // namespace

CallKey::CallKey(const RequestView& request, std::string_view forced_variant)
    : words_(most_words(request, forced_variant)),
      demand_words_(request.tensors().size() + request.op().run_time_attribute_count()) {
  const Op& op = request.op();
  const auto tensors = request.tensors();
  Writer demands(words_.data());
  Writer rest(words_.data() + demand_words_);

  rest.put(reinterpret_cast<uintptr_t>(&op));
  for (size_t slot = 0, input_count = op.inputs().size(); slot < tensors.size(); ++slot) {
    if (const TensorDesc* tensor = tensors[slot]) {
      put_demand(demands, *tensor, slot < input_count ? request.aliased_output(slot) : -1);
      put_layout(rest, *tensor);
    } else {
      demands.put(0);
    }
  }
  for (const Op::Attribute& field : op.attributes()) {
    const std::byte* value = request.value_of(field);
    if (field.read_at_launch) {
      demands.put(field.equal(value, &op.default_attr()[field.offset]) ? 0 : 1);
    } else if (field.is_list()) {
      rest.put_bytes(value, field.used_size(value));
    } else {
      rest.put(field.first_word(value));
    }
  }
  rest.put_bytes(forced_variant.data(), forced_variant.size());
  size_ = static_cast<size_t>(rest.end() - words_.data());
  hash_ = mix(demands.sum() + rest.sum());
}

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
