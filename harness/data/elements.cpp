#include "harness/data/elements.hpp"

#include <aicf/base/error.hpp>
#include <cmath>
#include <cstring>

namespace aicf::harness {
namespace {

/// Calls `visit` with an unsigned integer as wide as an element of whole bytes.
template <class Visitor>
void visit_width(AicfDtype dtype, Visitor&& visit) {
  switch (base::dtype_size(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

bool is_nibbles(const TensorDesc& tensor) { return base::dtype_bits(tensor.dtype) == 4; }

template <class Word>
Word load_word(const void* data, int64_t offset) {
  Word word;
  std::memcpy(&word, static_cast<const Word*>(data) + offset, sizeof word);
  return word;
}

/// Calls `visit` with each element's offsets in two tensors of one shape, in row-major order.
template <class Visitor>
void for_each_pair(const TensorDesc& one, const TensorDesc& other, Visitor&& visit) {
  const int64_t count = base::element_count(one);
  const bool flat = one.contiguous != 0 && other.contiguous != 0;
  const int64_t length = flat ? count : base::broadcast_length(one, 1);
  const int64_t one_stride = flat ? 1 : base::broadcast_stride(one, 1);
  const int64_t other_stride = flat ? 1 : base::broadcast_stride(other, 1);
  for (int64_t first = 0; first < count; first += length) {
    const int64_t one_row = base::offset_of(one, base::shape_of(one), first);
    const int64_t other_row = base::offset_of(other, base::shape_of(one), first);
    for (int64_t column = 0; column < length; ++column) {
      visit(one_row + column * one_stride, other_row + column * other_stride);
    }
  }
}

/// With the sign bit cleared, the elements above this are NaN.
template <class Word>
Word largest_number(AicfDtype dtype) {
  if (!base::is_float(dtype) && !base::is_fp8(dtype)) return std::numeric_limits<Word>::max();
  Word infinity = 0;
  base::store_element(dtype, &infinity, 0, std::numeric_limits<double>::infinity());
  return dtype == AICF_F8E4M3 ? infinity - 1 : infinity;
}

template <class Word>
bool is_nan(Word word, Word largest) {
  return static_cast<Word>(word & (std::numeric_limits<Word>::max() >> 1)) > largest;
}

/// A pass that the compiler vectorises, and that spares most results the slow one.
template <class Word>
bool has_suspects(const std::byte* elements, size_t count, Word filling, Word largest) {
  Word found = 0;
  for (size_t index = 0; index < count; ++index) {
    const Word word = load_word<Word>(elements, static_cast<int64_t>(index));
    found |= static_cast<Word>(word == filling) | static_cast<Word>(is_nan(word, largest));
  }
  return found != 0;
}

/// Keeps at most `limit` of the positions that it is given, the first among them, evenly spread.
class Thinned {
 public:
  explicit Thinned(size_t limit) : limit_(limit) {}

  void add(int64_t position) {
    if ((seen_++ & (keep_every_ - 1)) != 0) return;
    kept_.push_back(position);
    if (kept_.size() <= limit_) return;
    size_t index = 0;
    std::erase_if(kept_, [&](int64_t) { return index++ % 2 != 0; });
    keep_every_ *= 2;
  }
  [[nodiscard]] int64_t seen() const { return seen_; }
  [[nodiscard]] const std::vector<int64_t>& kept() const { return kept_; }

 private:
  size_t limit_;
  int64_t seen_ = 0;
  int64_t keep_every_ = 1;
  std::vector<int64_t> kept_;
};

}  // namespace

TensorDesc tensor_at(const Buffer& buffer, std::byte* base) {
  TensorDesc tensor = buffer.tensor;
  tensor.data = base + buffer.placement.origin;
  tensor.device = {AICF_DEVICE_CPU, 0};
  return tensor;
}

bool has_gaps(const Buffer& buffer) {
  const auto bits = static_cast<size_t>(base::element_count(buffer.tensor) *
                                        base::dtype_bits(buffer.tensor.dtype));
  return buffer.tensor.format == AICF_FORMAT_STRIDED &&
         8 * (buffer.placement.end - buffer.placement.begin) > bits;
}

void copy_elements(const TensorDesc& from, const TensorDesc& to) {
  if (is_nibbles(to)) {
    return for_each_pair(from, to, [&](int64_t read, int64_t write) {
      base::store_nibble(to.data, write, base::load_nibble(from.data, read));
    });
  }
  visit_width(to.dtype, [&]<class Word>(Word) {
    for_each_pair(from, to, [source = from.data, target = to.data](int64_t read, int64_t write) {
      const Word word = load_word<Word>(source, read);
      std::memcpy(static_cast<Word*>(target) + write, &word, sizeof word);
    });
  });
}

bool same_elements(const TensorDesc& one, const TensorDesc& other) {
  bool same = true;
  if (is_nibbles(one)) {
    for_each_pair(one, other, [&](int64_t in_one, int64_t in_other) {
      same = same && base::load_nibble(one.data, in_one) == base::load_nibble(other.data, in_other);
    });
    return same;
  }
  const size_t bytes = base::element_count(one) * base::dtype_size(one.dtype);
  if (one.contiguous != 0 && other.contiguous != 0 &&
      std::memcmp(one.data, other.data, bytes) == 0) {
    return true;
  }
  visit_width(one.dtype, [&]<class Word>(Word) {
    const Word largest = largest_number<Word>(one.dtype);
    for_each_pair(one, other, [&](int64_t in_one, int64_t in_other) {
      const Word left = load_word<Word>(one.data, in_one);
      const Word right = load_word<Word>(other.data, in_other);
      if (left != right && !(is_nan(left, largest) && is_nan(right, largest))) same = false;
    });
  });
  return same;
}

std::optional<size_t> first_difference(std::span<const std::byte> one,
                                       std::span<const std::byte> other) {
  if (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0) return std::nullopt;
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

std::optional<size_t> first_other_than(std::span<const std::byte> bytes, std::byte value) {
  if (bytes.empty()) return std::nullopt;
  if (bytes[0] != value) return 0;
  const std::optional<size_t> change = first_difference(bytes.subspan(1), bytes);
  return change ? std::optional(*change + 1) : std::nullopt;
}

std::optional<size_t> first_stray_write(const Buffer& buffer, std::span<const std::byte> bytes,
                                        std::byte fill) {
  const Placement& placement = buffer.placement;
  if (const auto after = first_other_than(bytes.subspan(placement.end), fill)) {
    return placement.end + *after;
  }
  if (!has_gaps(buffer)) return first_other_than(bytes.first(placement.begin), fill);

  std::vector<std::byte> erased(bytes.begin(), bytes.end());
  std::byte* origin = erased.data() + placement.origin;
  const int64_t size = base::dtype_size(buffer.tensor.dtype);
  for_each_pair(buffer.tensor, buffer.tensor, [=](int64_t offset, int64_t) {
    if (size == 0) base::store_nibble(origin, offset, base::load_nibble(&fill, offset & 1));
    std::fill_n(origin + offset * size, size, fill);
  });
  return first_other_than(erased, fill);
}

std::vector<int64_t> suspect_positions(const Buffer& buffer, const std::byte* base,
                                       const std::byte* before, std::byte fill, size_t limit) {
  if (is_nibbles(buffer.tensor)) return {};  // every value is as likely as the filling
  Thinned filled(limit);
  Thinned not_numbers(limit);
  Thinned changed(limit);
  Thinned unchanged(limit);
  const size_t origin = buffer.placement.origin;
  visit_width(buffer.tensor.dtype, [&]<class Word>(Word filling) {
    std::memset(&filling, static_cast<int>(fill), sizeof filling);
    const Word largest = largest_number<Word>(buffer.tensor.dtype);
    const size_t span = (buffer.placement.end - buffer.placement.begin) / sizeof(Word);
    if (before == nullptr && !has_suspects(base + buffer.placement.begin, span, filling, largest)) {
      return;
    }
    int64_t position = 0;
    for_each_pair(buffer.tensor, buffer.tensor, [&](int64_t offset, int64_t) {
      const Word word = load_word<Word>(base + origin, offset);
      if (word == filling) {
        filled.add(position);
      } else if (is_nan(word, largest)) {
        not_numbers.add(position);
      } else if (before != nullptr) {
        (word == load_word<Word>(before + origin, offset) ? unchanged : changed).add(position);
      }
      ++position;
    });
  });
  std::vector<int64_t> positions = filled.kept();
  for (const Thinned* kind :
       {&not_numbers, changed.seen() < unchanged.seen() ? &changed : &unchanged}) {
    positions.insert(positions.end(), kind->kept().begin(), kind->kept().end());
  }
  std::ranges::sort(positions);
  return positions;
}

}  // namespace aicf::harness
