// The wgmma instruction, for each width. Accumulator is the way to use it.
#pragma once

#include <cuda_fp8.h>

#include <aicf/tile/convert.cuh>
#include <aicf/tile/shared.cuh>

namespace aicf::tile::wgmma {

/// One instruction multiplies 64 × this many bytes by as many × N.
constexpr int kDepthBytes = 32;

/// The instruction's depth and types, by its factors' elements. float stands for tf32.
template <class A, class B>
struct Types {
  static_assert(sizeof(A) == 0,
                "wgmma multiplies two f16, two bf16, two float (as tf32) or two fp8");
};

/// The operands that say which 16-bit factors are not contiguous along K.
template <int ElementBytes, bool TransposeA, bool TransposeB>
struct Transposes {
  static_assert(!TransposeA && !TransposeB,
                "with tf32 or fp8, a must be row-major and b must be column-major");
  static constexpr char kText[] = " ";
};
template <bool TransposeA, bool TransposeB>
struct Transposes<2, TransposeA, TransposeB> {
  static constexpr char kText[] = {',', TransposeA ? '1' : '0', ',', TransposeB ? '1' : '0', '\0'};
};

/// Tells the tensor core where a block of a tile starts, and how the tile is laid out.
template <class Tile>
AICF_DEVICE uint64_t descriptor(const Tile& tile, int row, int column) {
  static_assert(Tile::layout().swizzle_bytes() == 128,
                "a factor's tile must be at least 128 bytes long in its contiguous direction");
  constexpr uint64_t kPanelStep = Tile::layout().panel_bytes() >> 4;
  constexpr uint64_t kEightLinesStep = 8 * 128 >> 4;
  constexpr uint64_t kSwizzle128 = 1;
  const uint32_t start =
      (shared_address(&tile) & 0x3FFFF) + Tile::layout().linear_offset(row, column);
  return (start >> 4) + (kPanelStep << 16 | kEightLinesStep << 32 | kSwizzle128 << 62);
}

/// What to add to a descriptor to move it by whole instructions.
template <class Tile>
AICF_DEVICE constexpr uint32_t descriptor_step(int rows, int columns) {
  return Tile::layout().linear_offset(rows, columns) >> 4;
}

AICF_DEVICE void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
AICF_DEVICE void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int StillRunning>
AICF_DEVICE void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillRunning) : "memory");
}

/// `run<Types, Transposes>(d, a, b, add)` starts d = a × b + (add ? d : 0) on N / 2 registers.
/// `a` is a descriptor, or four registers of 16-bit elements.
template <int N>
struct Instruction {
  static_assert(N == 0, "an accumulator has a multiple of 8 columns, up to 256");
};

// Inline PTX must list every register, so each width extends the lists of the one before it.
// clang-format off
#define AICF_WGMMA_TYPES(A, B, text) template <> struct Types<A, B> { static constexpr char kText[] = text; };
AICF_WGMMA_TYPES(__half, __half, "k16.f32.f16.f16")
AICF_WGMMA_TYPES(__nv_bfloat16, __nv_bfloat16, "k16.f32.bf16.bf16")
AICF_WGMMA_TYPES(float, float, "k8.f32.tf32.tf32")
AICF_WGMMA_TYPES(__nv_fp8_e4m3, __nv_fp8_e4m3, "k32.f32.e4m3.e4m3")
AICF_WGMMA_TYPES(__nv_fp8_e4m3, __nv_fp8_e5m2, "k32.f32.e4m3.e5m2")
AICF_WGMMA_TYPES(__nv_fp8_e5m2, __nv_fp8_e4m3, "k32.f32.e5m2.e4m3")
AICF_WGMMA_TYPES(__nv_fp8_e5m2, __nv_fp8_e5m2, "k32.f32.e5m2.e5m2")

#define AICF_WGMMA_4(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define AICF_WGMMA_NAMES_8 "%0,%1,%2,%3"
#define AICF_WGMMA_NAMES_16 AICF_WGMMA_NAMES_8 ",%4,%5,%6,%7"
#define AICF_WGMMA_NAMES_24 AICF_WGMMA_NAMES_16 ",%8,%9,%10,%11"
#define AICF_WGMMA_NAMES_32 AICF_WGMMA_NAMES_24 ",%12,%13,%14,%15"
#define AICF_WGMMA_NAMES_40 AICF_WGMMA_NAMES_32 ",%16,%17,%18,%19"
#define AICF_WGMMA_NAMES_48 AICF_WGMMA_NAMES_40 ",%20,%21,%22,%23"
#define AICF_WGMMA_NAMES_56 AICF_WGMMA_NAMES_48 ",%24,%25,%26,%27"
#define AICF_WGMMA_NAMES_64 AICF_WGMMA_NAMES_56 ",%28,%29,%30,%31"
#define AICF_WGMMA_NAMES_72 AICF_WGMMA_NAMES_64 ",%32,%33,%34,%35"
#define AICF_WGMMA_NAMES_80 AICF_WGMMA_NAMES_72 ",%36,%37,%38,%39"
#define AICF_WGMMA_NAMES_88 AICF_WGMMA_NAMES_80 ",%40,%41,%42,%43"
#define AICF_WGMMA_NAMES_96 AICF_WGMMA_NAMES_88 ",%44,%45,%46,%47"
#define AICF_WGMMA_NAMES_104 AICF_WGMMA_NAMES_96 ",%48,%49,%50,%51"
#define AICF_WGMMA_NAMES_112 AICF_WGMMA_NAMES_104 ",%52,%53,%54,%55"
#define AICF_WGMMA_NAMES_120 AICF_WGMMA_NAMES_112 ",%56,%57,%58,%59"
#define AICF_WGMMA_NAMES_128 AICF_WGMMA_NAMES_120 ",%60,%61,%62,%63"
#define AICF_WGMMA_NAMES_136 AICF_WGMMA_NAMES_128 ",%64,%65,%66,%67"
#define AICF_WGMMA_NAMES_144 AICF_WGMMA_NAMES_136 ",%68,%69,%70,%71"
#define AICF_WGMMA_NAMES_152 AICF_WGMMA_NAMES_144 ",%72,%73,%74,%75"
#define AICF_WGMMA_NAMES_160 AICF_WGMMA_NAMES_152 ",%76,%77,%78,%79"
#define AICF_WGMMA_NAMES_168 AICF_WGMMA_NAMES_160 ",%80,%81,%82,%83"
#define AICF_WGMMA_NAMES_176 AICF_WGMMA_NAMES_168 ",%84,%85,%86,%87"
#define AICF_WGMMA_NAMES_184 AICF_WGMMA_NAMES_176 ",%88,%89,%90,%91"
#define AICF_WGMMA_NAMES_192 AICF_WGMMA_NAMES_184 ",%92,%93,%94,%95"
#define AICF_WGMMA_NAMES_200 AICF_WGMMA_NAMES_192 ",%96,%97,%98,%99"
#define AICF_WGMMA_NAMES_208 AICF_WGMMA_NAMES_200 ",%100,%101,%102,%103"
#define AICF_WGMMA_NAMES_216 AICF_WGMMA_NAMES_208 ",%104,%105,%106,%107"
#define AICF_WGMMA_NAMES_224 AICF_WGMMA_NAMES_216 ",%108,%109,%110,%111"
#define AICF_WGMMA_NAMES_232 AICF_WGMMA_NAMES_224 ",%112,%113,%114,%115"
#define AICF_WGMMA_NAMES_240 AICF_WGMMA_NAMES_232 ",%116,%117,%118,%119"
#define AICF_WGMMA_NAMES_248 AICF_WGMMA_NAMES_240 ",%120,%121,%122,%123"
#define AICF_WGMMA_NAMES_256 AICF_WGMMA_NAMES_248 ",%124,%125,%126,%127"
#define AICF_WGMMA_VALUES_8 AICF_WGMMA_4(0)
#define AICF_WGMMA_VALUES_16 AICF_WGMMA_VALUES_8, AICF_WGMMA_4(4)
#define AICF_WGMMA_VALUES_24 AICF_WGMMA_VALUES_16, AICF_WGMMA_4(8)
#define AICF_WGMMA_VALUES_32 AICF_WGMMA_VALUES_24, AICF_WGMMA_4(12)
#define AICF_WGMMA_VALUES_40 AICF_WGMMA_VALUES_32, AICF_WGMMA_4(16)
#define AICF_WGMMA_VALUES_48 AICF_WGMMA_VALUES_40, AICF_WGMMA_4(20)
#define AICF_WGMMA_VALUES_56 AICF_WGMMA_VALUES_48, AICF_WGMMA_4(24)
#define AICF_WGMMA_VALUES_64 AICF_WGMMA_VALUES_56, AICF_WGMMA_4(28)
#define AICF_WGMMA_VALUES_72 AICF_WGMMA_VALUES_64, AICF_WGMMA_4(32)
#define AICF_WGMMA_VALUES_80 AICF_WGMMA_VALUES_72, AICF_WGMMA_4(36)
#define AICF_WGMMA_VALUES_88 AICF_WGMMA_VALUES_80, AICF_WGMMA_4(40)
#define AICF_WGMMA_VALUES_96 AICF_WGMMA_VALUES_88, AICF_WGMMA_4(44)
#define AICF_WGMMA_VALUES_104 AICF_WGMMA_VALUES_96, AICF_WGMMA_4(48)
#define AICF_WGMMA_VALUES_112 AICF_WGMMA_VALUES_104, AICF_WGMMA_4(52)
#define AICF_WGMMA_VALUES_120 AICF_WGMMA_VALUES_112, AICF_WGMMA_4(56)
#define AICF_WGMMA_VALUES_128 AICF_WGMMA_VALUES_120, AICF_WGMMA_4(60)
#define AICF_WGMMA_VALUES_136 AICF_WGMMA_VALUES_128, AICF_WGMMA_4(64)
#define AICF_WGMMA_VALUES_144 AICF_WGMMA_VALUES_136, AICF_WGMMA_4(68)
#define AICF_WGMMA_VALUES_152 AICF_WGMMA_VALUES_144, AICF_WGMMA_4(72)
#define AICF_WGMMA_VALUES_160 AICF_WGMMA_VALUES_152, AICF_WGMMA_4(76)
#define AICF_WGMMA_VALUES_168 AICF_WGMMA_VALUES_160, AICF_WGMMA_4(80)
#define AICF_WGMMA_VALUES_176 AICF_WGMMA_VALUES_168, AICF_WGMMA_4(84)
#define AICF_WGMMA_VALUES_184 AICF_WGMMA_VALUES_176, AICF_WGMMA_4(88)
#define AICF_WGMMA_VALUES_192 AICF_WGMMA_VALUES_184, AICF_WGMMA_4(92)
#define AICF_WGMMA_VALUES_200 AICF_WGMMA_VALUES_192, AICF_WGMMA_4(96)
#define AICF_WGMMA_VALUES_208 AICF_WGMMA_VALUES_200, AICF_WGMMA_4(100)
#define AICF_WGMMA_VALUES_216 AICF_WGMMA_VALUES_208, AICF_WGMMA_4(104)
#define AICF_WGMMA_VALUES_224 AICF_WGMMA_VALUES_216, AICF_WGMMA_4(108)
#define AICF_WGMMA_VALUES_232 AICF_WGMMA_VALUES_224, AICF_WGMMA_4(112)
#define AICF_WGMMA_VALUES_240 AICF_WGMMA_VALUES_232, AICF_WGMMA_4(116)
#define AICF_WGMMA_VALUES_248 AICF_WGMMA_VALUES_240, AICF_WGMMA_4(120)
#define AICF_WGMMA_VALUES_256 AICF_WGMMA_VALUES_248, AICF_WGMMA_4(124)

#if defined(__CUDA_ARCH__) && !defined(__clang__)
#define AICF_WGMMA_ASM(...) asm volatile(__VA_ARGS__)
#else  // only NVIDIA's device compilers know the "C" constraint, which pastes a constant string
#define AICF_WGMMA_ASM(...)
#endif

#define AICF_WGMMA(N, types, a_descriptor, b_descriptor, adds, transposes, a1, a2, a3) \
  template <> struct Instruction<N> { \
    template <class Type, class Transpose> \
    static AICF_DEVICE void run(float* d, uint64_t a, uint64_t b, uint32_t add) { \
      AICF_WGMMA_ASM("{ .reg .pred p; setp.ne.b32 p, %" #adds ", 0;" \
               "wgmma.mma_async.sync.aligned.m64n" #N "%" #types " {" AICF_WGMMA_NAMES_##N "}," \
               "%" #a_descriptor ", %" #b_descriptor ", p, 1, 1 %" #transposes "; }" \
               : AICF_WGMMA_VALUES_##N \
               : "C"(Type::kText), "l"(a), "l"(b), "r"(add), "C"(Transpose::kText)); \
    } \
    template <class Type, bool TransposeB> \
    static AICF_DEVICE void run(float* d, const uint32_t* a, uint64_t b, uint32_t add) { \
      AICF_WGMMA_ASM("{ .reg .pred p; setp.ne.b32 p, %" #adds ", 0;" \
               "wgmma.mma_async.sync.aligned.m64n" #N "%" #types " {" AICF_WGMMA_NAMES_##N "}," \
               "{%" #a_descriptor ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b_descriptor ", p, 1, 1, %" #transposes "; }" \
               : AICF_WGMMA_VALUES_##N \
               : "C"(Type::kText), "r"(a[0]), "l"(b), "r"(add), "n"(int{TransposeB}), "r"(a[1]), "r"(a[2]), "r"(a[3])); \
    } \
  };
AICF_WGMMA(8, 4, 5, 6, 7, 8, 9, 10, 11)
AICF_WGMMA(16, 8, 9, 10, 11, 12, 13, 14, 15)
AICF_WGMMA(24, 12, 13, 14, 15, 16, 17, 18, 19)
AICF_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
AICF_WGMMA(40, 20, 21, 22, 23, 24, 25, 26, 27)
AICF_WGMMA(48, 24, 25, 26, 27, 28, 29, 30, 31)
AICF_WGMMA(56, 28, 29, 30, 31, 32, 33, 34, 35)
AICF_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
AICF_WGMMA(72, 36, 37, 38, 39, 40, 41, 42, 43)
AICF_WGMMA(80, 40, 41, 42, 43, 44, 45, 46, 47)
AICF_WGMMA(88, 44, 45, 46, 47, 48, 49, 50, 51)
AICF_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
AICF_WGMMA(104, 52, 53, 54, 55, 56, 57, 58, 59)
AICF_WGMMA(112, 56, 57, 58, 59, 60, 61, 62, 63)
AICF_WGMMA(120, 60, 61, 62, 63, 64, 65, 66, 67)
AICF_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
AICF_WGMMA(136, 68, 69, 70, 71, 72, 73, 74, 75)
AICF_WGMMA(144, 72, 73, 74, 75, 76, 77, 78, 79)
AICF_WGMMA(152, 76, 77, 78, 79, 80, 81, 82, 83)
AICF_WGMMA(160, 80, 81, 82, 83, 84, 85, 86, 87)
AICF_WGMMA(168, 84, 85, 86, 87, 88, 89, 90, 91)
AICF_WGMMA(176, 88, 89, 90, 91, 92, 93, 94, 95)
AICF_WGMMA(184, 92, 93, 94, 95, 96, 97, 98, 99)
AICF_WGMMA(192, 96, 97, 98, 99, 100, 101, 102, 103)
AICF_WGMMA(200, 100, 101, 102, 103, 104, 105, 106, 107)
AICF_WGMMA(208, 104, 105, 106, 107, 108, 109, 110, 111)
AICF_WGMMA(216, 108, 109, 110, 111, 112, 113, 114, 115)
AICF_WGMMA(224, 112, 113, 114, 115, 116, 117, 118, 119)
AICF_WGMMA(232, 116, 117, 118, 119, 120, 121, 122, 123)
AICF_WGMMA(240, 120, 121, 122, 123, 124, 125, 126, 127)
AICF_WGMMA(248, 124, 125, 126, 127, 128, 129, 130, 131)
AICF_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)
// clang-format on

}  // namespace aicf::tile::wgmma
