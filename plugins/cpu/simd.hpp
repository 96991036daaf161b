// The widest vector of the instruction set that kernels.cpp is being compiled for.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace aicf::cpu {
namespace {  // each instruction set has its own, and the linker must not mix them

/// `raise_to` keeps the larger of each pair of lanes, and its own if either is NaN. `zip` gives two
/// vectors that hold a[0], b[0], a[1], b[1] and so on.
template <class T>
struct Simd;

#if defined(__AVX512F__)

constexpr const char* kInstructionSet = "avx512";
constexpr int kTileRows = 6;  // 24 of the 32 registers accumulate
constexpr int kTileVectors = 4;

template <>
struct Simd<float> {
  __m512 lanes;
  static Simd load(const float* from) { return {_mm512_loadu_ps(from)}; }
  static Simd all(float value) { return {_mm512_set1_ps(value)}; }
  void store(float* to) const { _mm512_storeu_ps(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm512_fmadd_ps(a.lanes, b.lanes, lanes); }
  // Without a mask, GCC 12 warns of an uninitialised vector (GCC bug 105593).
  void raise_to(Simd other) { lanes = _mm512_mask_max_ps(lanes, 0xFFFF, other.lanes, lanes); }
  static void zip(Simd a, Simd b, Simd* two) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    two[0].lanes = _mm512_permutex2var_ps(a.lanes, low, b.lanes);
    two[1].lanes = _mm512_permutex2var_ps(a.lanes, high, b.lanes);
  }
};

template <>
struct Simd<double> {
  __m512d lanes;
  static Simd load(const double* from) { return {_mm512_loadu_pd(from)}; }
  static Simd all(double value) { return {_mm512_set1_pd(value)}; }
  void store(double* to) const { _mm512_storeu_pd(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm512_fmadd_pd(a.lanes, b.lanes, lanes); }
  void raise_to(Simd other) { lanes = _mm512_mask_max_pd(lanes, 0xFF, other.lanes, lanes); }
  static void zip(Simd a, Simd b, Simd* two) {
    const __m512i low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
    const __m512i high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
    two[0].lanes = _mm512_permutex2var_pd(a.lanes, low, b.lanes);
    two[1].lanes = _mm512_permutex2var_pd(a.lanes, high, b.lanes);
  }
};

#elif defined(__AVX2__)

constexpr const char* kInstructionSet = "avx2";
constexpr int kTileRows = 6;  // 12 of the 16 registers accumulate
constexpr int kTileVectors = 2;

template <>
struct Simd<float> {
  __m256 lanes;
  static Simd load(const float* from) { return {_mm256_loadu_ps(from)}; }
  static Simd all(float value) { return {_mm256_set1_ps(value)}; }
  void store(float* to) const { _mm256_storeu_ps(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm256_fmadd_ps(a.lanes, b.lanes, lanes); }
  void raise_to(Simd other) { lanes = _mm256_max_ps(other.lanes, lanes); }
  static void zip(Simd a, Simd b, Simd* two) {
    const __m256 low = _mm256_unpacklo_ps(a.lanes, b.lanes);
    const __m256 high = _mm256_unpackhi_ps(a.lanes, b.lanes);
    two[0].lanes = _mm256_permute2f128_ps(low, high, 0x20);
    two[1].lanes = _mm256_permute2f128_ps(low, high, 0x31);
  }
};

template <>
struct Simd<double> {
  __m256d lanes;
  static Simd load(const double* from) { return {_mm256_loadu_pd(from)}; }
  static Simd all(double value) { return {_mm256_set1_pd(value)}; }
  void store(double* to) const { _mm256_storeu_pd(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm256_fmadd_pd(a.lanes, b.lanes, lanes); }
  void raise_to(Simd other) { lanes = _mm256_max_pd(other.lanes, lanes); }
  static void zip(Simd a, Simd b, Simd* two) {
    const __m256d low = _mm256_unpacklo_pd(a.lanes, b.lanes);
    const __m256d high = _mm256_unpackhi_pd(a.lanes, b.lanes);
    two[0].lanes = _mm256_permute2f128_pd(low, high, 0x20);
    two[1].lanes = _mm256_permute2f128_pd(low, high, 0x31);
  }
};

#else

constexpr const char* kInstructionSet = "portable";
constexpr int kTileRows = 4;
constexpr int kTileVectors = 2;

/// 16 bytes, which compilers map to SSE2 or NEON.
template <class T>
struct Simd {
  static constexpr int kLanes = 16 / sizeof(T);
  T lanes[kLanes];

  static Simd load(const T* from) {
    Simd result;
    for (int i = 0; i < kLanes; ++i) result.lanes[i] = from[i];
    return result;
  }
  static Simd all(T value) {
    Simd result;
    for (T& lane : result.lanes) lane = value;
    return result;
  }
  void store(T* to) const {
    for (int i = 0; i < kLanes; ++i) to[i] = lanes[i];
  }
  void add_product(Simd a, Simd b) {
    for (int i = 0; i < kLanes; ++i) lanes[i] += a.lanes[i] * b.lanes[i];
  }
  void raise_to(Simd other) {
    for (int i = 0; i < kLanes; ++i)
      lanes[i] = other.lanes[i] > lanes[i] ? other.lanes[i] : lanes[i];
  }
  static void zip(Simd a, Simd b, Simd* two) {
    for (int i = 0; i < 2 * kLanes; ++i) {
      two[i / kLanes].lanes[i % kLanes] = (i % 2 == 0 ? a : b).lanes[i / 2];
    }
  }
};

#endif

}  // namespace
}  // namespace aicf::cpu
