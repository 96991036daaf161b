// Fixed-width integers and small arithmetic for code that compiles for the host, under nvcc and
// under NVRTC, which has no standard library.
#pragma once

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned int;
using int64_t = long;
using uint64_t = unsigned long;
#else
#include <stdint.h>
#endif

#ifdef __CUDACC__
#define AICF_HOST_DEVICE __host__ __device__ __forceinline__
#define AICF_DEVICE __device__ __forceinline__
#else
#define AICF_HOST_DEVICE inline
#endif

namespace aicf::base {

template <class T, class U>
AICF_HOST_DEVICE constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
AICF_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace aicf::base
