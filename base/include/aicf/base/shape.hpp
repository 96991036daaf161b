// Shapes whose lengths may be AICF_UNKNOWN_LENGTH, as an op's `infer` sees them.
#pragma once

#include <aicf/base/error.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <optional>
#include <vector>

namespace aicf::base {

using Shape = std::vector<int64_t>;

/// Whether two lengths can be equal, when either may be unknown.
constexpr bool lengths_match(int64_t a, int64_t b) {
  return a == b || a == AICF_UNKNOWN_LENGTH || b == AICF_UNKNOWN_LENGTH;
}

/// "[64,?]", for messages.
inline std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t length : shape) {
    if (!text.empty()) text += ',';
    text += length == AICF_UNKNOWN_LENGTH ? "?" : std::to_string(length);
  }
  return '[' + text + ']';
}

/// "bf16[64,?]", for messages.
inline std::string tensor_text(const TensorDesc& tensor) {
  return std::string(dtype_name(tensor.dtype)) + shape_text(shape_of(tensor));
}

/// The product of some lengths, which is unknown if one of them is and none is 0.
inline int64_t length_product(std::span<const int64_t> lengths) {
  if (std::ranges::count(lengths, 0) != 0) return 0;
  if (std::ranges::count(lengths, AICF_UNKNOWN_LENGTH) != 0) return AICF_UNKNOWN_LENGTH;
  int64_t product = 1;
  for (const int64_t length : lengths) {
    if (product > INT64_MAX / length) throw invalid(shape_text(lengths) + " has too many elements");
    product *= length;
  }
  return product;
}

/// The shape to which both broadcast, if there is one.
inline std::optional<Shape> broadcast(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  auto length = result.end() - static_cast<ptrdiff_t>(b.size());
  for (const int64_t other : b) {
    if (*length == 1 || (*length == AICF_UNKNOWN_LENGTH && other != 1)) *length = other;
    if (other != 1 && !lengths_match(*length, other)) return std::nullopt;
    ++length;
  }
  return result;
}

/// Whether `shape` can be broadcast to `target` without changing it.
inline bool broadcasts_to(std::span<const int64_t> shape, std::span<const int64_t> target) {
  const auto fits = [](int64_t from, int64_t to) { return from == 1 || lengths_match(from, to); };
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

}  // namespace aicf::base
