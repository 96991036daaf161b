#include "instruction_set.hpp"

#if defined(AICF_CPU_X86) && defined(_MSC_VER)
#include <intrin.h>
#endif

namespace aicf::cpu {

#ifdef AICF_CPU_X86
namespace {

#ifdef _MSC_VER
/// Whether CPUID has these bits in EBX of leaf 7, and the system saves these kinds of register.
bool has_features(unsigned leaf7_bits, unsigned register_bits) {
  constexpr unsigned kFmaSavingAndF16c = 1U << 12 | 1U << 27 | 1U << 29;
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  return (basic[2] & kFmaSavingAndF16c) == kFmaSavingAndF16c &&
         (_xgetbv(0) & register_bits) == register_bits && (extended[1] & leaf7_bits) == leaf7_bits;
}
bool has_avx2() { return has_features(1U << 5, 0x06); }
bool has_avx512() { return has_features(1U << 16 | 1U << 17 | 1U << 30 | 1U << 31, 0xE6); }
#else
/// Every processor with these two also converts f16.
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#endif

}  // namespace
#endif

const Kernels& best_kernels([[maybe_unused]] std::string_view limit) {
#ifdef AICF_CPU_X86
  if (limit == "avx512" && has_avx512()) return avx512_kernels();
  if (limit != "portable" && has_avx2()) return avx2_kernels();
#endif
  return portable_kernels();
}

}  // namespace aicf::cpu
