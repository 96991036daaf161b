// Lets vectors hold the two 8-bit floats. The hardware's conversion saturates, but a value too
// large must become an infinity, or NaN in the type that has none.
#pragma once

#include <cuda_fp8.h>

#include <aicf/tile/convert.cuh>

namespace aicf::tile {

template <__nv_fp8_interpretation_t Kind>
struct Fp8Format {
  using Bits = uint8_t;

  static AICF_DEVICE float widen(Bits bits) {
    return __half2float(__nv_cvt_fp8_to_halfraw(bits, Kind));
  }

  /// In both types the code for overflow is the one after the largest finite value.
  static AICF_DEVICE uint32_t pack(const float (&values)[4]) {
    uint32_t word = saturate(values[0], values[1]) | saturate(values[2], values[3]) << 16;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (overflows(fabsf(values[i]))) word += 1U << (8 * i);
    }
    return word;
  }

 private:
  static AICF_DEVICE uint32_t saturate(float low, float high) {
    return __nv_cvt_float2_to_fp8x2(make_float2(low, high), __NV_SATFINITE, Kind);
  }

  /// Half a step past the largest value, 448 or 57344, is a tie that goes to the even code.
  static AICF_DEVICE bool overflows(float magnitude) {
    return Kind == __NV_E4M3 ? magnitude > 464.0F : magnitude >= 61440.0F;
  }
};

template <>
struct Format<__nv_fp8_e4m3> : Fp8Format<__NV_E4M3> {};

template <>
struct Format<__nv_fp8_e5m2> : Fp8Format<__NV_E5M2> {};

}  // namespace aicf::tile
