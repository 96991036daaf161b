// Every op works on strips: short runs of a tensor, as dense arrays of float or double. A strip
// that is already one is used where it lies.
#pragma once

#include <aicf/sdk/tensor.hpp>
#include <algorithm>
#include <type_traits>

#include "kernels.hpp"

namespace aicf::cpu {

/// A few strips fit the first-level cache together.
constexpr int64_t kStrip = 1024;

template <class T>
struct alignas(64) StripBuffer {
  T values[kStrip];
};

/// Evenly spaced elements of a tensor.
struct Line {
  void* data = nullptr;
  AicfDtype dtype = AICF_DTYPE_NONE;
  int64_t stride = 0;

  static Line in(void* data, AicfDtype dtype, int64_t offset, int64_t stride) {
    return {static_cast<char*>(data) + offset * sdk::dtype_size(dtype), dtype, stride};
  }
  static Line in(const TensorDesc& tensor, int64_t offset, int64_t stride) {
    return in(tensor.data, tensor.dtype, offset, stride);
  }
  [[nodiscard]] Line from(int64_t first) const { return in(data, dtype, first * stride, stride); }
  /// How many elements of a dense line come before the first that starts a cache line.
  [[nodiscard]] int64_t before_cache_line() const {
    const auto bytes = static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(data)) % 64);
    return bytes / sdk::dtype_size(dtype);
  }
};

/// Calls `body(first, count)` for each strip of a line.
template <class Body>
void for_each_strip(int64_t length, const Body& body) {
  for (int64_t first = 0; first < length; first += kStrip) {
    body(first, std::min(kStrip, length - first));
  }
}

/// The kernels for T, with the ways in and out of it. Each `count` is at most kStrip.
template <class T>
class Strips : public Loops<T> {
 public:
  explicit Strips(const Kernels& kernels) : Loops<T>(loops_of(kernels)), kernels_(&kernels) {}

  /// Whether the line is a dense array of T.
  static bool is_native(Line line) {
    return line.stride == 1 && line.dtype == (kIsFloat ? AICF_F32 : AICF_F64);
  }

  /// The first `count` elements: where they lie, or in `buffer`.
  const T* read(Line line, int64_t count, T* buffer) const {
    if (is_native(line)) return static_cast<const T*>(line.data);
    copy(line, count, buffer);
    return buffer;
  }
  void copy(Line line, int64_t count, T* out) const;

  /// Announces a read, which the processor cannot foresee when short lines lie far apart.
  void prefetch(Line line, int64_t count) const {
    if (line.stride == 1) kernels_->prefetch(line.data, count * sdk::dtype_size(line.dtype));
  }

  /// Where to compute what `write` will be given.
  static T* destination(Line line, T* buffer) {
    return is_native(line) ? static_cast<T*>(line.data) : buffer;
  }
  void write(const T* values, int64_t count, Line line) const;

  /// As `write`, for an output too large to stay in the cache. `finish_streaming` must follow.
  void stream(const T* values, int64_t count, Line line) const;
  void finish_streaming() const { kernels_->finish_streaming(); }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;

  static const Loops<T>& loops_of(const Kernels& kernels) {
    if constexpr (kIsFloat) {
      return kernels.in_float;
    } else {
      return kernels.in_double;
    }
  }

  const Kernels* kernels_;
};

}  // namespace aicf::cpu
