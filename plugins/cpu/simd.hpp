// The widest vector of the instruction set that kernels.cpp is being compiled for.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace aicf::cpu {
namespace {  // each instruction set has its own, and the linker must not mix them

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
};

template <>
struct Simd<double> {
  __m512d lanes;
  static Simd load(const double* from) { return {_mm512_loadu_pd(from)}; }
  static Simd all(double value) { return {_mm512_set1_pd(value)}; }
  void store(double* to) const { _mm512_storeu_pd(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm512_fmadd_pd(a.lanes, b.lanes, lanes); }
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
};

template <>
struct Simd<double> {
  __m256d lanes;
  static Simd load(const double* from) { return {_mm256_loadu_pd(from)}; }
  static Simd all(double value) { return {_mm256_set1_pd(value)}; }
  void store(double* to) const { _mm256_storeu_pd(to, lanes); }
  void add_product(Simd a, Simd b) { lanes = _mm256_fmadd_pd(a.lanes, b.lanes, lanes); }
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
};

#endif

}  // namespace
}  // namespace aicf::cpu
