// Conversions between float and the element types, a 32-bit word at a time. They round to nearest
// even. <aicf/tile/convert_fp8.cuh> adds the 8-bit types.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <aicf/sdk/portable.hpp>

namespace aicf::tile {

/// Specialised for each element type, with:
///   Bits                     the unsigned integer of its size
///   float widen(Bits)
///   uint32_t pack(values)    as many floats as fill a word, the first in the low bits
template <class T>
struct Format;

template <>
struct Format<float> {
  using Bits = uint32_t;
  static AICF_DEVICE float widen(Bits bits) { return __uint_as_float(bits); }
  static AICF_DEVICE uint32_t pack(const float (&values)[1]) { return __float_as_uint(values[0]); }
};

template <>
struct Format<__half> {
  using Bits = uint16_t;
  static AICF_DEVICE float widen(Bits bits) { return __half2float(__ushort_as_half(bits)); }
  static AICF_DEVICE uint32_t pack(const float (&values)[2]) {
    uint32_t word = 0;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values[1]), "f"(values[0]));
    return word;
  }
};

template <>
struct Format<__nv_bfloat16> {
  using Bits = uint16_t;
  static AICF_DEVICE float widen(Bits bits) { return __uint_as_float(uint32_t{bits} << 16); }
  static AICF_DEVICE uint32_t pack(const float (&values)[2]) {
    uint32_t word = 0;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values[1]), "f"(values[0]));
    return word;
  }
};

template <class T>
using Bits = typename Format<T>::Bits;

/// Element `i` of a word.
template <class T>
AICF_DEVICE float unpack(uint32_t word, int i) {
  return Format<T>::widen(static_cast<Bits<T>>(word >> (8 * sizeof(T) * i)));
}

/// One instruction, where the compiler would shift down and up again.
template <>
AICF_DEVICE float unpack<__nv_bfloat16>(uint32_t word, int i) {
  return __uint_as_float(i == 0 ? word << 16 : word & 0xFFFF0000U);
}

template <class T>
AICF_DEVICE float load_element(const T* address) {
  return Format<T>::widen(*reinterpret_cast<const Bits<T>*>(address));
}

template <class T>
AICF_DEVICE void store_element(T* address, float value) {
  const float values[4 / sizeof(T)] = {value};
  *reinterpret_cast<Bits<T>*>(address) = static_cast<Bits<T>>(Format<T>::pack(values));
}

}  // namespace aicf::tile
