// Names and sizes of dtypes, and exact host conversions between them and double.
#pragma once

#include <aicf/abi.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

namespace aicf::base {

// The tables are local, since an inline variable would be an STB_GNU_UNIQUE symbol and block
// unloading.
constexpr std::string_view dtype_name(AicfDtype dtype) {
  constexpr std::array names{"none", "f64",  "f32", "f16", "bf16",  "f8e4m3", "f8e5m2",
                             "i64",  "i32",  "i16", "i8",  "u64",   "u32",    "u16",
                             "u8",   "bool", "i4",  "u4",  "f4e2m1"};
  return static_cast<size_t>(dtype) < names.size() ? names[dtype] : "unknown";
}

/// 0 for a dtype that this header does not know.
constexpr int dtype_bits(AicfDtype dtype) {
  switch (dtype) {
    case AICF_F64:
    case AICF_I64:
    case AICF_U64: return 64;
    case AICF_F32:
    case AICF_I32:
    case AICF_U32: return 32;
    case AICF_F16:
    case AICF_BF16:
    case AICF_I16:
    case AICF_U16: return 16;
    case AICF_F8E4M3:
    case AICF_F8E5M2:
    case AICF_I8:
    case AICF_U8:
    case AICF_BOOL: return 8;
    case AICF_I4:
    case AICF_U4:
    case AICF_F4E2M1: return 4;
    default: return 0;
  }
}

/// Bytes per element; 0 for packed and unknown dtypes.
constexpr int dtype_size(AicfDtype dtype) { return dtype_bits(dtype) / 8; }

/// AICF_DTYPE_NONE if there is no dtype of that name.
constexpr AicfDtype dtype_from_name(std::string_view name) {
  for (AicfDtype dtype = AICF_F64; dtype_bits(dtype) != 0; ++dtype) {
    if (dtype_name(dtype) == name) return dtype;
  }
  return AICF_DTYPE_NONE;
}

constexpr bool is_float(AicfDtype dtype) { return dtype >= AICF_F64 && dtype <= AICF_BF16; }
constexpr bool is_half(AicfDtype dtype) { return dtype == AICF_F16 || dtype == AICF_BF16; }
constexpr bool is_fp8(AicfDtype dtype) { return dtype == AICF_F8E4M3 || dtype == AICF_F8E5M2; }
constexpr bool is_signed_integer(AicfDtype dtype) {
  return (dtype >= AICF_I64 && dtype <= AICF_I8) || dtype == AICF_I4;
}

/// A float narrower than f32, held as its bits. Conversion rounds once, to nearest even.
template <class Bits, int ExponentBits, int MantissaBits, bool HasInfinity>
struct NarrowFloat {
  Bits bits;

  NarrowFloat() = default;
  constexpr explicit NarrowFloat(double value) : bits(encode(value)) {}
  constexpr explicit operator float() const { return static_cast<float>(decode(bits)); }
  constexpr explicit operator double() const { return decode(bits); }

 private:
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32_t kSign = 1U << (ExponentBits + MantissaBits);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kOverflow = HasInfinity ? kSign - (1U << MantissaBits) : kNan;
  static constexpr int kDroppedBits = 52 - MantissaBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  static constexpr double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(1023 + exponent) << 52);
  }

  static constexpr double decode(uint32_t raw) {
    const uint32_t magnitude = raw & kNan;
    double value = std::bit_cast<double>((uint64_t{magnitude} << kDroppedBits) + kRebias);
    if (magnitude < (1U << MantissaBits))
      value = magnitude * power_of_two(1 - kBias - MantissaBits);
    if (magnitude >= kOverflow) {
      value = HasInfinity && magnitude == kOverflow ? std::numeric_limits<double>::infinity()
                                                    : std::numeric_limits<double>::quiet_NaN();
    }
    return (raw & kSign) != 0 ? -value : value;
  }

  static constexpr Bits encode(double value) {
    const auto raw = std::bit_cast<uint64_t>(value);
    const uint32_t sign = (raw >> 63) != 0 ? kSign : 0;
    const uint64_t magnitude = raw & ~(uint64_t{1} << 63);
    if (magnitude > (uint64_t{0x7FF} << 52)) return static_cast<Bits>(sign | kNan);
    if (std::bit_cast<double>(magnitude) < power_of_two(1 - kBias)) {
      // Adding a number whose last place is one subnormal step makes the processor do the rounding.
      constexpr double shift = power_of_two(53 - kBias - MantissaBits);
      const auto sum = std::bit_cast<uint64_t>(std::bit_cast<double>(magnitude) + shift);
      return static_cast<Bits>(sign | (sum - std::bit_cast<uint64_t>(shift)));
    }
    const uint64_t half =
        (uint64_t{1} << (kDroppedBits - 1)) - 1 + ((magnitude >> kDroppedBits) & 1);
    const uint64_t rounded = (magnitude - kRebias + half) >> kDroppedBits;
    return static_cast<Bits>(sign | (rounded < kOverflow ? rounded : kOverflow));
  }
};

using Float16 = NarrowFloat<uint16_t, 5, 10, true>;
using BFloat16 = NarrowFloat<uint16_t, 8, 7, true>;
using Float8E4M3 = NarrowFloat<uint8_t, 4, 3, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 5, 2, true>;

/// Calls `visit` with a value of the host type that holds `dtype`. False for packed and unknown
/// ones.
template <class Visitor>
constexpr bool visit_dtype(AicfDtype dtype, Visitor&& visit) {
  switch (dtype) {
    case AICF_F64: visit(double{}); return true;
    case AICF_F32: visit(float{}); return true;
    case AICF_F16: visit(Float16{}); return true;
    case AICF_BF16: visit(BFloat16{}); return true;
    case AICF_F8E4M3: visit(Float8E4M3{}); return true;
    case AICF_F8E5M2: visit(Float8E5M2{}); return true;
    case AICF_I64: visit(int64_t{}); return true;
    case AICF_I32: visit(int32_t{}); return true;
    case AICF_I16: visit(int16_t{}); return true;
    case AICF_I8: visit(int8_t{}); return true;
    case AICF_U64: visit(uint64_t{}); return true;
    case AICF_U32: visit(uint32_t{}); return true;
    case AICF_U16: visit(uint16_t{}); return true;
    case AICF_U8:
    case AICF_BOOL: visit(uint8_t{}); return true;
    default: return false;
  }
}

/// The bits of a 4-bit element.
inline unsigned load_nibble(const void* data, int64_t offset) {
  return static_cast<const uint8_t*>(data)[offset >> 1] >> (offset & 1) * 4 & 15U;
}

inline void store_nibble(void* data, int64_t offset, unsigned bits) {
  uint8_t& pair = static_cast<uint8_t*>(data)[offset >> 1];
  const int shift = static_cast<int>(offset & 1) * 4;
  pair = static_cast<uint8_t>((pair & ~(15U << shift)) | (bits & 15U) << shift);
}

namespace detail {

constexpr double nibble_value(AicfDtype dtype, unsigned bits) {
  if (dtype != AICF_F4E2M1) return dtype == AICF_I4 && bits >= 8 ? bits - 16.0 : bits;
  constexpr std::array<double, 8> magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  return bits >= 8 ? -magnitudes[bits - 8] : magnitudes[bits];
}

/// f4e2m1 has neither infinities nor NaN, so it saturates. Ties go to even.
constexpr unsigned nibble_bits(AicfDtype dtype, double value) {
  if (dtype != AICF_F4E2M1) return static_cast<unsigned>(static_cast<int>(value));
  const double magnitude = value < 0 ? -value : value;
  unsigned bits = 0;
  for (; bits < 7; ++bits) {
    const double middle = (nibble_value(dtype, bits) + nibble_value(dtype, bits + 1)) / 2;
    if (magnitude < middle || (magnitude == middle && bits % 2 == 0)) break;
  }
  return bits | static_cast<unsigned>(std::bit_cast<uint64_t>(value) >> 63 << 3);
}

}  // namespace detail

/// The element `offset` elements from `data`, in host memory. NaN for an unknown dtype.
inline double load_element(AicfDtype dtype, const void* data, int64_t offset) {
  double result = std::numeric_limits<double>::quiet_NaN();
  const bool is_bytes = visit_dtype(dtype, [&](auto element) {
    std::memcpy(&element, static_cast<const decltype(element)*>(data) + offset, sizeof element);
    result = static_cast<double>(element);
  });
  if (is_bytes || dtype_bits(dtype) != 4) return result;
  return detail::nibble_value(dtype, load_nibble(data, offset));
}

/// Rounds `value` to the dtype and stores it. For an integer dtype it must be in range.
inline void store_element(AicfDtype dtype, void* data, int64_t offset, double value) {
  const bool is_bytes = visit_dtype(dtype, [&](auto element) {
    element = static_cast<decltype(element)>(value);
    std::memcpy(static_cast<decltype(element)*>(data) + offset, &element, sizeof element);
  });
  if (is_bytes || dtype_bits(dtype) != 4) return;
  store_nibble(data, offset, detail::nibble_bits(dtype, value));
}

}  // namespace aicf::base
