#include "harness/data/noise.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cmath>

#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kPeriod = 262139;  // elements; a prime
constexpr size_t kPeriodsPerThread = 32;

struct FloatFormat {
  int mantissa_bits;
  int lowest_exponent;  // of a normal number
  double largest;
};

FloatFormat format_of(AicfDtype dtype) {
  switch (dtype) {
    case AICF_F64: return {52, -1022, std::numeric_limits<double>::max()};
    case AICF_F32: return {23, -126, std::numeric_limits<float>::max()};
    case AICF_F16: return {10, -14, 65504};
    case AICF_BF16: return {7, -126, 0x1.fep127};
    case AICF_F8E4M3: return {3, -6, 448};
    default: return {2, -14, 57344};
  }
}

/// It stays a little below the largest number, which even a right gelu may double on its way.
double any_magnitude(const FloatFormat& format, base::Random& random) {
  const int64_t exponent =
      random.between(format.lowest_exponent - format.mantissa_bits, std::ilogb(format.largest) - 2);
  return std::ldexp(1 + random.fraction(), static_cast<int>(exponent));
}

/// Halfway between two neighbours of some dtype, or one step of `own` to either side of that.
double near_tie(const FloatFormat& own, base::Random& random) {
  const FloatFormat other = format_of(AICF_F32 + random.below(AICF_F8E5M2 - AICF_F64));
  const int highest = std::ilogb(other.largest);
  const int64_t steps = int64_t{1} << other.mantissa_bits;
  const auto halfway = [&](int64_t step, int64_t exponent) {
    return std::ldexp(static_cast<double>(step) + 0.5,
                      static_cast<int>(exponent) - other.mantissa_bits);
  };
  const double last_half_step = halfway(0, highest);
  const int64_t usual = random.between(-6, 7);
  const std::array ties{other.largest,
                        other.largest + last_half_step,
                        halfway(random.below(2), other.lowest_exponent),
                        halfway(random.below(steps), other.lowest_exponent),
                        halfway(steps - 1, other.lowest_exponent),
                        halfway(2 * steps - 1, usual),
                        halfway(steps + random.below(steps), usual),
                        halfway(steps + random.below(steps), usual)};
  const double tie = std::min(random.pick(ties), own.largest);
  const double step = std::ldexp(1, std::ilogb(tie) - own.mantissa_bits);
  const double value =
      std::min(tie + step * static_cast<double>(random.between(-1, 1)), own.largest);
  // Only negative ones go to the very end of f32, for the reason that `any_magnitude` gives.
  return value > 0x1p126 || random.one_in(2) ? -value : value;
}

double real_value(AicfDtype dtype, DataKind kind, base::Random& random) {
  const double centred = random.fraction() * 2 - 1;
  const double noise = std::copysign(1.0 / 16, centred) + centred * (31.0 / 16);
  switch (kind) {
    case DataKind::small: return noise / (base::is_fp8(dtype) ? 16 : 256);
    case DataKind::large: return noise * 64;
    case DataKind::wide: return noise * (1 << random.below(12)) / 128;
    case DataKind::negative: return -std::abs(noise);
    case DataKind::unit: return std::abs(noise) * 0.45;
    case DataKind::offset: return noise + (base::dtype_size(dtype) >= 4 ? 1000 : 24);
    case DataKind::subnormal: {
      const FloatFormat format = format_of(dtype);
      const int below = random.one_in(2) ? 0 : random.below(format.mantissa_bits);
      return std::ldexp(noise, format.lowest_exponent - below);
    }
    case DataKind::range: return std::copysign(any_magnitude(format_of(dtype), random), noise);
    case DataKind::ties: return near_tie(format_of(dtype), random);
    default: return noise;
  }
}

double integer_value(AicfDtype dtype, DataKind kind, base::Random& random) {
  if (dtype == AICF_BOOL) return random.below(2);
  const bool is_signed = base::is_signed_integer(dtype);
  if (kind != DataKind::integers) {
    const auto magnitude = static_cast<double>(random.between(1, 100));
    return is_signed && random.one_in(2) ? -magnitude : magnitude;
  }
  // A reference computes in float64, which holds no more than this exactly.
  const int bits = std::min(base::dtype_bits(dtype) - (is_signed ? 1 : 0), 52);
  const int64_t highest = (int64_t{1} << bits) - 1;
  const int64_t lowest = is_signed ? -highest - 1 : 0;
  const int64_t any = random.between(lowest, highest);
  const std::array values{lowest, highest, int64_t{0}, any >> random.below(bits), any, any, any};
  return static_cast<double>(random.pick(values));
}

void generate(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind, base::Random& random) {
  const bool unpacked = base::visit_dtype(dtype, [&](auto element) {
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof element) {
      element = static_cast<decltype(element)>(is_real(dtype) ? real_value(dtype, kind, random)
                                                              : integer_value(dtype, kind, random));
      std::memcpy(&bytes[offset], &element, sizeof element);
    }
  });
  if (unpacked) return;
  // Every bit pattern of a packed dtype is a finite value.
  for (std::byte& pair : bytes) pair = static_cast<std::byte>(random.next());
}

}  // namespace

double largest_finite(AicfDtype dtype) { return format_of(dtype).largest; }

DataKind data_kind_from_name(std::string_view name) {
  const auto* found = std::ranges::find(kDataKindNames, name);
  if (found == kDataKindNames.end()) {
    throw base::Error(AICF_INVALID_ARGUMENT,
                      fmt::format("'{}' is no kind of test data; the kinds are {}", name,
                                  fmt::join(kDataKindNames, ", ")));
  }
  return static_cast<DataKind>(found - kDataKindNames.begin());
}

size_t fill_with_noise(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind,
                       base::Random& random) {
  const size_t period = std::min(bytes.size(), kPeriod * std::max(1, base::dtype_size(dtype)));
  generate(bytes.first(period), dtype, kind, random);
  if (period == bytes.size()) return period;

  const size_t share = period * kPeriodsPerThread;
  platform::parallel_for(
      base::ceil_div(bytes.size() - period, share), platform::usable_cores(), [&](size_t piece) {
        const size_t begin = period + piece * share;
        for (size_t at = begin; at < std::min(begin + share, bytes.size()); at += period) {
          std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
        }
      });
  return period;
}

}  // namespace aicf::harness
