// Compiled once for each instruction set. The linker keeps one copy of each inline function with
// external linkage, and a copy from here could crash an older processor. So wide builds call none:
// no C++ library, and no SDK.
#include "kernels.hpp"

#include "math.hpp"
#include "simd.hpp"

#ifndef __AVX2__
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/dtype.hpp>
#endif

// With so many tile sizes, GCC stops inlining unless it is told to. Under the sanitizers that would
// take ten times as long to compile.
#ifdef NDEBUG
#define AICF_FLATTEN [[gnu::flatten]]
#else
#define AICF_FLATTEN
#endif

namespace aicf::cpu {
namespace {

template <class In, class Out, class Function>
void map(const In* x, Out* out, int64_t count, Function function) {
  for (int64_t i = 0; i < count; ++i) out[i] = function(x[i]);
}

/// Independent lanes let the compiler vectorise a fold without reordering it.
template <class T, class Term, class Merge>
T fold(const T* x, int64_t count, T start, Term term, Merge merge) {
  constexpr int kLanes = 32;
  T result = start;
  int64_t i = 0;
  if (count >= kLanes) {
    T lanes[kLanes];
    for (T& lane : lanes) lane = start;
    for (; i + kLanes <= count; i += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = merge(lanes[lane], term(x[i + lane]));
    }
    for (const T lane : lanes) result = merge(result, lane);
  }
  for (; i < count; ++i) result = merge(result, term(x[i]));
  return result;
}

template <class T>
void combine(Combine how, const T* a, const T* b, T* out, int64_t count) {
  const auto run = [&](auto function) {
    for (int64_t i = 0; i < count; ++i) out[i] = function(a[i], b[i]);
  };
  if (how == Combine::kAdd) run([](T x, T y) { return x + y; });
  if (how == Combine::kSub) run([](T x, T y) { return x - y; });
  if (how == Combine::kMul) run([](T x, T y) { return x * y; });
}

template <class T>
void rescale(const T* x, T center, T scale, T* out, int64_t count) {
  map(x, out, count, [=](T value) { return (value - center) * scale; });
}

template <class T>
T sum(const T* x, T center, int64_t count) {
  const auto term = [=](T value) { return value - center; };
  return fold(x, count, T{0}, term, [](T a, T b) { return a + b; });
}

template <class T>
T sum_squares(const T* x, T center, int64_t count) {
  const auto term = [=](T value) { return (value - center) * (value - center); };
  return fold(x, count, T{0}, term, [](T a, T b) { return a + b; });
}

template <class T>
T extreme(const T* x, T sign, int64_t count) {
  const auto larger = [](T a, T b) {
    const T ordered = b > a ? b : a;
    return b != b ? b : ordered;  // NOLINT(misc-redundant-expression): std::isnan is inline
  };
  return fold(x, count, sign * x[0], [=](T value) { return sign * value; }, larger);
}

void activate(AicfActivation activation, const float* x, float* out, int64_t count) {
  const auto run = [&](AicfActivation which, auto function) {
    if (activation == which) map(x, out, count, function);
  };
  run(AICF_ACTIVATION_RELU, [](float value) { return value < 0 ? 0.0F : value; });
  run(AICF_ACTIVATION_GELU, [](float value) { return fast_gelu(value); });
  run(AICF_ACTIVATION_GELU_TANH, [](float value) { return fast_gelu_tanh(value); });
  run(AICF_ACTIVATION_SILU, [](float value) { return fast_silu(value); });
}

void exponentiate(const float* x, float center, float* out, int64_t count) {
  map(x, out, count, [=](float value) { return fast_exp(value - center); });
}

void soft_cap(float* x, float cap, int64_t count) {
  map(x, x, count, [=](float value) { return cap * fast_tanh(value / cap); });
}

#ifdef __AVX2__

// The standard library's f64 functions do not vectorise, so the portable loops serve.
void activate(AicfActivation activation, const double* x, double* out, int64_t count) {
  portable_kernels().in_double.activate(activation, x, out, count);
}

void exponentiate(const double* x, double center, double* out, int64_t count) {
  portable_kernels().in_double.exponentiate(x, center, out, count);
}

void soft_cap(double* x, double cap, int64_t count) {
  portable_kernels().in_double.soft_cap(x, cap, count);
}

void widen_f16(const uint16_t* x, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(x + i));
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(halves));
  }
  for (; i < count; ++i) out[i] = _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(x[i])));
}

void narrow_f16(const float* x, uint16_t* out, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(x + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), halves);
  }
  for (; i < count; ++i) {
    const __m128i half = _mm_cvtps_ph(_mm_set_ss(x[i]), _MM_FROUND_TO_NEAREST_INT);
    out[i] = static_cast<uint16_t>(_mm_cvtsi128_si32(half));
  }
}

void prefetch(const void* address) { _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0); }

/// Only whole cache lines gain from it. Even an empty memcpy may touch its target with a masked
/// store, which fetches that line.
void stream(const void* from, void* to, size_t bytes) {
  const auto* source = static_cast<const char*>(from);
  auto* target = static_cast<char*>(to);
  size_t at = (0 - reinterpret_cast<uintptr_t>(to)) % 64;
  if (at > bytes) at = bytes;
  if (at > 0) memcpy(target, source, at);
  for (const size_t end = bytes - (bytes - at) % 64; at < end; at += 32) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(target + at),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source + at)));
  }
  if (at < bytes) memcpy(target + at, source + at, bytes - at);
}

void finish_streaming() { _mm_sfence(); }

#else

void prefetch(const void* /*address*/) {}
void stream(const void* from, void* to, size_t bytes) { memcpy(to, from, bytes); }
void finish_streaming() {}

void activate(AicfActivation activation, const double* x, double* out, int64_t count) {
  map(x, out, count, [=](double value) { return sdk::activate(activation, value); });
}

void exponentiate(const double* x, double center, double* out, int64_t count) {
  map(x, out, count, [=](double value) { return std::exp(value - center); });
}

void soft_cap(double* x, double cap, int64_t count) {
  map(x, x, count, [=](double value) { return cap * std::tanh(value / cap); });
}

void widen_f16(const uint16_t* x, float* out, int64_t count) {
  map(x, out, count, [](uint16_t bits) { return float(std::bit_cast<sdk::Float16>(bits)); });
}

void narrow_f16(const float* x, uint16_t* out, int64_t count) {
  map(x, out, count, [](float value) { return sdk::Float16(value).bits; });
}

#endif

void prefetch_range(const void* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) prefetch(static_cast<const char*>(from) + at);
}

void widen(AicfDtype dtype, const uint16_t* x, float* out, int64_t count) {
  if (dtype == AICF_F16) return widen_f16(x, out, count);
  map(x, out, count, [](uint16_t bits) { return from_bf16(bits); });
}

void narrow(AicfDtype dtype, const float* x, uint16_t* out, int64_t count) {
  if (dtype == AICF_F16) return narrow_f16(x, out, count);
  map(x, out, count, [](float value) { return to_bf16(value); });
}

template <class T>
constexpr int kLanes = sizeof(Simd<T>) / sizeof(T);

template <class T>
constexpr int kTileColumns = kTileVectors * kLanes<T>;
static_assert(kTileRows <= kMostTileRows && kMostTileColumns % kTileColumns<float> == 0);

template <class T>
void dequantize(const Codes<T>& codes) {
  constexpr int kWidth = kTileColumns<T>;
  T zeros[kWidth], scales[kWidth];  // stores cannot change a copy
  memcpy(zeros, codes.zeros, sizeof zeros);
  memcpy(scales, codes.scales, sizeof scales);
  const auto run = [&](int bits, auto decode) {
    for (int64_t k = codes.first; k < codes.end; ++k) {
      const uint32_t* words = codes.words + (k * bits >> 5) * kWidth;
      const auto shift = static_cast<int>(k * bits & 31);
      T* row = codes.panel + k * kWidth;
      for (int i = 0; i < kWidth; ++i) row[i] = (decode(words[i] >> shift) - zeros[i]) * scales[i];
    }
  };
  if (codes.dtype == AICF_U4) {
    run(4, [](uint32_t bits) { return static_cast<T>(static_cast<int32_t>(bits & 15)); });
  } else {
    run(8, [](uint32_t bits) { return static_cast<T>(from_f8e4m3(bits)); });
  }
}

/// Calls `body` with 0 to Count - 1. Arrays indexed this way stay in registers.
template <int Count, class Body>
inline void unrolled(const Body& body) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(body);
    body(Count - 1);
  }
}

/// The whole tile stays in registers while one row of b after another meets a column of a.
template <class T, int Height, int Vectors, bool IsDense = true>
AICF_FLATTEN void multiply_panels(const Panels<T>& panels) {
  using Vector = Simd<T>;
  Vector sums[Height][Vectors];
  const auto for_each_sum = [&](const auto& body) {
    unrolled<Height>([&](int i) { unrolled<Vectors>([&](int j) { body(i, j); }); });
  };
  const Panels<T> target = panels;  // stores cannot change a copy
  const auto place = [&](int i, int j) {
    return target.tile + i * target.tile_row_step + j * kLanes<T>;
  };
  for_each_sum([&](int i, int j) {
    sums[i][j] = Vector::all(0);
    prefetch(place(i, j));
  });

  const T* a = panels.a;
  const T* b = panels.b;
  for (int64_t k = panels.depth; k > 0; --k) {
    for_each_sum([&](int i, int j) {
      sums[i][j].add_product(Vector::all(a[i * panels.a_row_step]),
                             Vector::load(b + j * kLanes<T>));
    });
    a += panels.a_depth_step;
    b += IsDense ? Vectors * kLanes<T> : panels.b_depth_step;
  }

  for_each_sum([&](int i, int j) {
    if (target.accumulate) sums[i][j].add_product(Vector::load(place(i, j)), Vector::all(1));
    sums[i][j].store(place(i, j));
  });
}

template <class T, int Height = kTileRows>
void multiply_part(const Panels<T>& panels, int64_t rows, int64_t columns) {
  if constexpr (Height > 1) {
    if (rows < Height) return multiply_part<T, Height - 1>(panels, rows, columns);
  }
  if (columns < kTileColumns<T>) return multiply_panels<T, Height, kTileVectors / 2, false>(panels);
  multiply_panels<T, Height, kTileVectors, false>(panels);
}

/// Each round interleaves the first half of the vectors with the second.
template <class T, int Rounds = kLanes<T>>
inline void transpose_square(Simd<T> (&square)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  Simd<T> next[kLanes<T>];
  unrolled<kHalf>([&](int i) { Simd<T>::zip(square[i], square[i + kHalf], next + 2 * i); });
  unrolled<kLanes<T>>([&](int i) { square[i] = next[i]; });
  if constexpr (Rounds > 2) transpose_square<T, Rounds / 2>(square);
}

template <class T>
AICF_FLATTEN void transpose(const Rows<T>& rows, T* columns) {
  const int64_t length = rows.length;
  for (int64_t first = 0; first < kBlockKeys; first += kLanes<T>) {
    const T* from[kLanes<T>];
    unrolled<kLanes<T>>([&](int i) {
      from[i] = rows.data + (first + i < rows.count ? first + i : rows.count - 1) * rows.step;
    });
    int64_t at = 0;
    for (; at + kLanes<T> <= length; at += kLanes<T>) {
      Simd<T> square[kLanes<T>];
      unrolled<kLanes<T>>([&](int i) { square[i] = Simd<T>::load(from[i] + at); });
      transpose_square<T>(square);
      unrolled<kLanes<T>>([&](int i) { square[i].store(columns + (at + i) * kBlockKeys + first); });
    }
    for (; at < length; ++at) {
      for (int i = 0; i < kLanes<T>; ++i) columns[at * kBlockKeys + first + i] = from[i][at];
    }
  }
}

template <class T>
void hide(const uint8_t* is_seen, T* scores, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T score = scores[i];
    scores[i] = is_seen[i] != 0 ? score : -static_cast<T>(INFINITY);
  }
}

/// Of `start` and kBlockKeys scores. It passes over a NaN among those.
template <class T>
T largest(T start, const T* scores) {
  Simd<T> peak = Simd<T>::all(start);
  for (int64_t i = 0; i < kBlockKeys; i += kLanes<T>) peak.raise_to(Simd<T>::load(scores + i));
  for (int lanes = kLanes<T>; lanes > 1; lanes /= 2) {
    Simd<T> halves[2];
    Simd<T>::zip(peak, peak, halves);
    peak = halves[0];
    peak.raise_to(halves[1]);
  }
  T lanes[kLanes<T>];
  peak.store(lanes);
  return lanes[0];
}

/// A hidden key changes no bit of its query's state.
template <class T>
AICF_FLATTEN void weigh(const OnlineSoftmax<T>& softmax, T* scores) {
  const T max = largest(*softmax.max, scores);
  if (max > *softmax.max) {
    T kept;
    exponentiate(softmax.max, max, &kept, 1);
    rescale(softmax.totals, T{0}, kept, softmax.totals, kLanes<T>);
    rescale(softmax.sums, T{0}, kept, softmax.sums, softmax.sum_count);
    *softmax.max = max;
  }
  exponentiate(scores, max == -static_cast<T>(INFINITY) ? 0 : max, scores, kBlockKeys);
  Simd<T> totals = Simd<T>::load(softmax.totals);
  for (int64_t i = 0; i < kBlockKeys; i += kLanes<T>) {
    totals.add_product(Simd<T>::load(scores + i), Simd<T>::all(1));
  }
  totals.store(softmax.totals);
}

template <class T>
constexpr Loops<T> kLoops{.combine = combine<T>,
                          .activate = activate,
                          .rescale = rescale<T>,
                          .exponentiate = exponentiate,
                          .sum = sum<T>,
                          .sum_squares = sum_squares<T>,
                          .extreme = extreme<T>,
                          .soft_cap = soft_cap,
                          .weigh = weigh<T>,
                          .hide = hide<T>,
                          .transpose = transpose<T>,
                          .dequantize = dequantize<T>,
                          .multiply_panels = multiply_panels<T, kTileRows, kTileVectors>,
                          .multiply_one_row = multiply_panels<T, 1, kTileVectors>,
                          .multiply_part = multiply_part<T>,
                          .tile_rows = kTileRows,
                          .tile_columns = kTileColumns<T>,
                          .lanes = kLanes<T>};

}  // namespace

const Kernels& AICF_CPU_KERNELS() {
  static constexpr Kernels kernels{.instruction_set = kInstructionSet,
                                   .in_float = kLoops<float>,
                                   .in_double = kLoops<double>,
                                   .widen = widen,
                                   .narrow = narrow,
                                   .stream = stream,
                                   .finish_streaming = finish_streaming,
                                   .prefetch = prefetch_range};
  return kernels;
}

}  // namespace aicf::cpu
