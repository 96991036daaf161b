#include <doctest/doctest.h>

#include <aicf/sdk/dtype.hpp>
#include <cmath>
#include <ostream>

using namespace aicf::sdk;

namespace {

/// A float format by its textbook definition, which shares no code with NarrowFloat.
struct Format {
  int exponent_bits;
  int mantissa_bits;
  uint32_t largest;  // the bits of the largest finite value
  bool has_infinity;

  [[nodiscard]] uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }

  /// The value of a magnitude's bits, if the exponents went on for ever.
  [[nodiscard]] double value(uint32_t bits) const {
    const int exponent = static_cast<int>(bits >> mantissa_bits);
    const uint32_t one = 1U << mantissa_bits;
    const int bias = (1 << (exponent_bits - 1)) - 1;
    return std::ldexp(bits % one + (exponent == 0 ? 0 : one),
                      std::max(exponent, 1) - bias - mantissa_bits);
  }
};

template <class Narrow>
double decoded(uint32_t bits) {
  Narrow narrow{};
  narrow.bits = bits;
  return static_cast<double>(narrow);
}

/// Each finite value decodes exactly, and the doubles up to the next one round as they should. The
/// one after the largest is the infinity or, where there is none, NaN.
template <class Narrow>
int64_t first_wrong_bits(const Format& format) {
  for (uint32_t bits = 0; bits <= format.largest; ++bits) {
    const double value = format.value(bits);
    const double middle = (value + format.value(bits + 1)) / 2;
    const auto encodes = [&](double from, uint32_t to) {
      return Narrow(from).bits == to && Narrow(-from).bits == (to | format.sign());
    };
    const double negative = decoded<Narrow>(bits | format.sign());
    const bool right =
        decoded<Narrow>(bits) == value && negative == -value && std::signbit(negative) &&
        encodes(value, bits) && encodes(std::nextafter(middle, 0), bits) &&
        encodes(middle, bits + bits % 2) && encodes(std::nextafter(middle, HUGE_VAL), bits + 1);
    if (!right) return bits;
  }
  return -1;
}

template <class Narrow>
void check_format(const Format& format) {
  CHECK(first_wrong_bits<Narrow>(format) == -1);
  const uint32_t overflow = format.largest + 1;
  if (format.has_infinity) {
    CHECK(decoded<Narrow>(overflow) == HUGE_VAL);
    CHECK(decoded<Narrow>(overflow | format.sign()) == -HUGE_VAL);
  }
  for (uint32_t bits = overflow + (format.has_infinity ? 1 : 0); bits < format.sign(); ++bits) {
    CHECK((std::isnan(decoded<Narrow>(bits)) && std::isnan(decoded<Narrow>(bits | format.sign()))));
  }
  CHECK(Narrow(1e300).bits == overflow);
  CHECK(Narrow(-HUGE_VAL).bits == (overflow | format.sign()));
  CHECK(Narrow(std::numeric_limits<double>::denorm_min()).bits == 0);
  // A NaN whose only set bit is the lowest must not become an infinity.
  CHECK(std::isnan(static_cast<double>(Narrow(std::bit_cast<double>(0x7FF0000000000001)))));
}

}  // namespace

TEST_CASE("every f16 converts exactly, and rounds to nearest even") {
  check_format<Float16>({5, 10, 0x7BFF, true});
  CHECK(decoded<Float16>(0x7BFF) == 65504);
}

TEST_CASE("every bf16 converts exactly, and rounds to nearest even") {
  check_format<BFloat16>({8, 7, 0x7F7F, true});
  CHECK(decoded<BFloat16>(0x4049) == std::bit_cast<float>(0x40490000));
}

TEST_CASE("every f8e4m3 converts exactly, and rounds to nearest even") {
  check_format<Float8E4M3>({4, 3, 0x7E, false});
  CHECK(decoded<Float8E4M3>(0x7E) == 448);
}

TEST_CASE("every f8e5m2 converts exactly, and rounds to nearest even") {
  check_format<Float8E5M2>({5, 2, 0x7B, true});
  CHECK(decoded<Float8E5M2>(0x7B) == 57344);
}

TEST_CASE("each dtype has its own name, and an unknown one has no size") {
  for (AicfDtype dtype = AICF_F64; dtype <= AICF_F4E2M1; ++dtype) {
    CHECK(dtype_from_name(dtype_name(dtype)) == dtype);
  }
  CHECK(dtype_name(AICF_BF16) == "bf16");
  CHECK(dtype_from_name("unknown") == AICF_DTYPE_NONE);
  CHECK(dtype_bits(-1) == 0);
  CHECK(dtype_bits(1000) == 0);
}

TEST_CASE("an element is stored at its offset, and nowhere else") {
  for (AicfDtype dtype = AICF_F64; dtype <= AICF_BOOL; ++dtype) {
    uint64_t memory[3] = {};
    store_element(dtype, memory, 1, 1);
    CHECK(load_element(dtype, memory, 0) == 0);
    CHECK(load_element(dtype, memory, 1) == 1);
    CHECK(load_element(dtype, memory, 2) == 0);
    visit_dtype(dtype, [&](auto element) { CHECK(sizeof element == dtype_size(dtype)); });
  }
  CHECK(std::isnan(load_element(AICF_DTYPE_NONE, nullptr, 0)));
}

TEST_CASE("4-bit elements lie two to a byte, the first in the low bits") {
  uint8_t bytes[2] = {};
  store_element(AICF_I4, bytes, 1, -3);
  store_element(AICF_U4, bytes + 1, -2, 9);
  CHECK(bytes[0] == 0xD9);
  CHECK(load_element(AICF_I4, bytes, 1) == -3);
  CHECK(load_element(AICF_U4, bytes + 1, -1) == 13);
  for (const auto& [value, rounded] :
       {std::pair(0.25, 0.0), {0.75, 1}, {-2.5, -2}, {5.1, 6}, {100, 6}}) {
    store_element(AICF_F4E2M1, bytes, 2, value);
    CHECK(load_element(AICF_F4E2M1, bytes, 2) == rounded);
  }
}
