// Vectors of up to 16 bytes in registers, and masked loads and stores that move them in one
// instruction wherever the address allows. A tail, an odd address or a stride needs no code:
//
//   __global__ void twice(tile::Span<const __half> x, tile::Span<__half> out) {
//     const int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * 8;
//     const auto doubled = tile::map([](float value) { return 2 * value; }, tile::load<8>(x, at));
//     tile::store(out, at, doubled);
//   }
#pragma once

#include <aicf/sdk/portable.hpp>
#include <aicf/tile/convert.cuh>

namespace aicf::tile {

/// N elements in whole 32-bit registers.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  static constexpr int kBytes = sizeof(T) * N;
  static constexpr int kWords = kBytes / 4;
  static_assert(kBytes % 4 == 0 && (N & (N - 1)) == 0,
                "a vector holds a power of two of elements, and 4 bytes or more");

  uint32_t words[kWords];

  AICF_DEVICE float operator[](int i) const { return unpack<T>(words[i / kPerWord], i % kPerWord); }

  /// Rounds `value_at(i)` into each element.
  template <class Function>
  static AICF_DEVICE Vector of(const Function& value_at) {
    Vector result;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      float values[kPerWord];
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) values[i] = value_at(word * kPerWord + i);
      result.words[word] = Format<T>::pack(values);
    }
    return result;
  }

  AICF_DEVICE Bits<T> bits(int i) const { return words[i / kPerWord] >> shift_of(i); }

  /// For an element that is still zero.
  AICF_DEVICE void set_bits(int i, Bits<T> value) {
    words[i / kPerWord] |= uint32_t{value} << shift_of(i);
  }

 private:
  static constexpr int kPerWord = 4 / sizeof(T);
  static AICF_DEVICE int shift_of(int i) { return i % kPerWord * (32 / kPerWord); }
};

/// Applies a function of floats to each position of one or more vectors.
template <class Function, int N, class... T>
AICF_DEVICE Vector<float, N> map(const Function& function, const Vector<T, N>&... vectors) {
  return Vector<float, N>::of([&](int i) { return function(vectors[i]...); });
}

template <class T, int N>
AICF_DEVICE Vector<T, N> rounded_to(const Vector<float, N>& values) {
  return Vector<T, N>::of([&](int i) { return values[i]; });
}

/// Combines the elements of a vector, from the first to the last.
template <class Combine, class T, int N>
AICF_DEVICE float fold(const Combine& combine, const Vector<T, N>& vector) {
  float result = vector[0];
#pragma unroll
  for (int i = 1; i < N; ++i) result = combine(result, vector[i]);
  return result;
}

/// `length` elements in global memory. A stride of 0 repeats one element.
template <class T>
struct Span {
  T* data;
  int64_t length;
  int64_t stride = 1;

  AICF_DEVICE bool holds(int64_t first, int count = 1) const {
    return first >= 0 && first + count <= length;
  }
};

/// How many elements lie between `address` and the start of the aligned vector that holds it.
template <int N, class T>
AICF_DEVICE int misalignment(const T* address) {
  return static_cast<int>(reinterpret_cast<uint64_t>(address) / sizeof(T) % N);
}

/// An unmasked load from an address that is aligned to the vector.
template <int N, class T>
AICF_DEVICE Vector<T, N> load_aligned(const T* address) {
  return *reinterpret_cast<const Vector<T, N>*>(address);
}

template <class T, int N>
AICF_DEVICE void store_aligned(T* address, const Vector<T, N>& vector) {
  *reinterpret_cast<Vector<T, N>*>(address) = vector;
}

/// Starts to copy an aligned vector from global to shared memory.
template <class T, int N>
AICF_DEVICE void start_copy(Vector<T, N>& shared, const T* address) {
  constexpr int kBytes = Vector<T, N>::kBytes;
  const auto target = static_cast<uint32_t>(__cvta_generic_to_shared(&shared));
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(address)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(address),
                 "n"(kBytes)
                 : "memory");
  }
}

/// Waits for the copies that this thread has started.
AICF_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Elements [at, at + N) of a span, one at a time. Those outside it are zero, and are not read.
template <int N, class T>
AICF_DEVICE Vector<T, N> gather(const Span<const T>& span, int64_t at) {
  Vector<T, N> result{};
  const auto* address = reinterpret_cast<const Bits<T>*>(span.data) + at * span.stride;
#pragma unroll
  for (int i = 0; i < N; ++i, address += span.stride) {
    if (static_cast<uint64_t>(at + i) < span.length) result.set_bits(i, *address);
  }
  return result;
}

/// A masked load in two steps, so that a thread can start several before it waits for the first.
/// At an odd address it reads the two aligned vectors around it, and shifts.
template <class T, int N>
class PendingLoad {
 public:
  PendingLoad() = default;

  /// Until a load is started, `finish` gives this vector.
  AICF_DEVICE explicit PendingLoad(const Vector<T, N>& vector) : low_(vector), skipped_bytes_(0) {}

  AICF_DEVICE void start_aligned(const T* address) {
    low_ = load_aligned<N>(address);
    skipped_bytes_ = 0;
  }

  /// Unmasked, at any address. The N elements on each side of the vector must be readable too.
  AICF_DEVICE void start_with_margins(const T* address) {
    const int skipped = misalignment<N>(address);
    low_ = load_aligned<N>(address - skipped);
    if (skipped != 0) high_ = load_aligned<N>(address - skipped + N);
    skipped_bytes_ = skipped * sizeof(T);
  }

  /// N times the element at `address`.
  AICF_DEVICE void start_repeated(const T* address) {
    low_.words[0] = *reinterpret_cast<const Bits<T>*>(address);
    skipped_bytes_ = kRepeated;
  }

  AICF_DEVICE void start(const Span<const T>& span, int64_t at) {
    const int skipped = misalignment<N>(span.data + at);
    skipped_bytes_ = 0;
    if (span.stride == 1 && span.holds(at - skipped, skipped == 0 ? N : 2 * N)) {
      start_with_margins(span.data + at);
    } else if (span.stride == 0 && span.holds(at, N)) {
      start_repeated(span.data);
    } else {
      low_ = gather<N>(span, at);
    }
  }

  AICF_DEVICE Vector<T, N> finish() const {
    if (skipped_bytes_ > 0) return shifted();
    return skipped_bytes_ < 0 ? repeated() : low_;
  }

 private:
  static constexpr int kWords = Vector<T, N>::kWords;
  static constexpr int kRepeated = -1;

  AICF_DEVICE Vector<T, N> repeated() const {
    constexpr uint32_t kOneInEachElement = ~0U / static_cast<Bits<T>>(~0U);
    Vector<T, N> result;
    for (uint32_t& word : result.words) word = low_.words[0] * kOneInEachElement;
    return result;
  }

  // A barrel shifter, since registers cannot be indexed at run time.
  AICF_DEVICE Vector<T, N> shifted() const {
    uint32_t words[2 * kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = low_.words[i];
      words[kWords + i] = high_.words[i];
    }
#pragma unroll
    for (int step = kWords / 2; step > 0; step /= 2) {
      const bool moves = (skipped_bytes_ & (4 * step)) != 0;
#pragma unroll
      for (int i = 0; i < kWords + step; ++i) words[i] = moves ? words[i + step] : words[i];
    }
    Vector<T, N> result;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      result.words[i] =
          sizeof(T) == 4 ? words[i] : __funnelshift_r(words[i], words[i + 1], 8 * skipped_bytes_);
    }
    return result;
  }

  Vector<T, N> low_;
  Vector<T, N> high_;
  int skipped_bytes_;
};

/// Elements [at, at + N) of a span. Those outside it are zero, and are not read.
template <int N, class T>
AICF_DEVICE Vector<T, N> load(const Span<const T>& span, int64_t at) {
  PendingLoad<T, N> pending;
  pending.start(span, at);
  return pending.finish();
}

/// Whether elements [at, at + N) of a span are one aligned vector.
template <int N, class T>
AICF_DEVICE bool is_whole_vector(const Span<T>& span, int64_t at) {
  return span.stride == 1 && span.holds(at, N) && misalignment<N>(span.data + at) == 0;
}

/// As `load`, in fewer registers, but slow at odd addresses.
template <int N, class T>
AICF_DEVICE Vector<T, N> load_or_gather(const Span<const T>& span, int64_t at) {
  return is_whole_vector<N>(span, at) ? load_aligned<N>(span.data + at) : gather<N>(span, at);
}

/// Rounds to the span's type, and writes those of elements [at, at + N) that lie inside it.
template <class T, int N>
AICF_DEVICE void store(const Span<T>& span, int64_t at, const Vector<float, N>& values) {
  const auto vector = rounded_to<T>(values);
  if (is_whole_vector<N>(span, at)) {
    store_aligned(span.data + at, vector);
    return;
  }
  auto* address = reinterpret_cast<Bits<T>*>(span.data) + at * span.stride;
#pragma unroll
  for (int i = 0; i < N; ++i, address += span.stride) {
    if (static_cast<uint64_t>(at + i) < span.length) *address = vector.bits(i);
  }
}

}  // namespace aicf::tile
