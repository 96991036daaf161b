// Loads and stores of global memory whose place in the instruction stream, or whose order between
// blocks, the compiler must keep.
#pragma once

#include <aicf/sdk/portable.hpp>
#include <cstdint>

namespace aicf::tensor_core {

/// Loads 16 aligned bytes that are read only once, so L1 does not keep them.
AICF_DEVICE void load_past_l1(uint32_t (&words)[4], const void* address) {
  asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
}

/// Loads four values that another block wrote, no sooner than the `load_acquire` before it.
AICF_DEVICE void load_published(float* values, const float4* address) {
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
               : "l"(address)
               : "memory");
}

/// Whoever reads this value with `load_acquire` also sees the writes before it.
AICF_DEVICE void store_release(uint64_t* address, uint64_t value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

AICF_DEVICE uint64_t load_acquire(const uint64_t* address) {
  uint64_t value = 0;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

}  // namespace aicf::tensor_core
