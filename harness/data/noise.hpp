// Seeded values for test inputs.
#pragma once

#include <aicf/abi.h>

#include <aicf/base/dtype.hpp>
#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include <aicf/base/random.hpp>

namespace aicf::harness {

constexpr bool is_real(AicfDtype dtype) { return base::is_float(dtype) || base::is_fp8(dtype); }

/// Each kind of data defeats another shortcut. Integer dtypes get small noise in all but one.
enum class DataKind {
  noise,     ///< both signs, magnitudes from 1/16 to 2
  small,     ///< noise / 256: an epsilon matters, and zero is close to every answer
  large,     ///< noise * 64: a bare exp() overflows
  wide,      ///< magnitudes from 2^-11 to 2^5
  negative,  ///< no value is above zero, so a maximum cannot start there
  unit,      ///< between 0 and 1, where many wrong kernels are right
  offset,    ///< a large mean and a small spread
  special,   ///< noise with a few NaNs, infinities and signed zeros
  masked,    ///< noise with runs of -inf, as attention masks leave
  nans,      ///< noise with NaNs of several payloads, at the ends of rows and within them
  flat,      ///< noise with rows or columns of one value: no spread, and ties for the maximum
  unread,    ///< NaN all over the optional inputs, which an attribute may say not to read
  integers,  ///< integer dtypes over their whole range, and at its limits
  // The rest reach the limits of the float dtypes.
  lowest,     ///< as `masked`, with the dtype's lowest finite number
  distant,    ///< as `flat`, with values that are huge or infinite
  subnormal,  ///< below the dtype's normal range, and just within it
  range,      ///< any exponent that the dtype has
  ties        ///< on and beside the points where a narrower dtype rounds another way or overflows
};

constexpr std::array<std::string_view, 18> kDataKindNames{
    "noise", "small", "large",  "wide",     "negative", "unit",    "offset",    "special", "masked",
    "nans",  "flat",  "unread", "integers", "lowest",   "distant", "subnormal", "range",   "ties"};

/// Whether only a reference whose bounds allow for overflow and underflow can judge such data.
constexpr bool is_extreme(DataKind kind) { return kind >= DataKind::lowest; }

constexpr bool has_non_finite(DataKind kind) {
  using enum DataKind;
  return kind == special || kind == masked || kind == nans || kind == unread || kind == distant;
}

constexpr std::string_view name_of(DataKind kind) {
  return kDataKindNames[static_cast<size_t>(kind)];
}

/// The largest finite number of a float or an fp8.
double largest_finite(AicfDtype dtype);

/// Throws if there is no kind of that name.
DataKind data_kind_from_name(std::string_view name);

/// Fills `bytes` with elements, and returns the period in bytes after which they repeat. Copying is
/// far quicker than generating, and a prime period lines up with no row or tile.
size_t fill_with_noise(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind,
                       base::Random& random);

}  // namespace aicf::harness
