// Seeded values for test inputs.
#pragma once

#include <aicf/abi.h>

#include <aicf/sdk/dtype.hpp>
#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "harness/data/random.hpp"

namespace aicf::harness {

constexpr bool is_real(AicfDtype dtype) { return sdk::is_float(dtype) || sdk::is_fp8(dtype); }

/// Each kind of data defeats another shortcut. Integer dtypes always get small signed noise.
enum class DataKind {
  noise,     ///< both signs, magnitudes from 1/16 to 2
  small,     ///< noise / 256: an epsilon matters, and zero is close to every answer
  large,     ///< noise * 64: a bare exp() overflows
  wide,      ///< magnitudes from 2^-11 to 2^5
  negative,  ///< no value is above zero, so a maximum cannot start there
  unit,      ///< between 0 and 1, where many wrong kernels are right
  offset,    ///< a large mean and a small spread
  special,   ///< noise with a few NaNs, infinities and signed zeros
  masked     ///< noise with runs of -inf, as attention masks leave
};

constexpr std::array<std::string_view, 9> kDataKindNames{
    "noise", "small", "large", "wide", "negative", "unit", "offset", "special", "masked"};

constexpr std::string_view name_of(DataKind kind) {
  return kDataKindNames[static_cast<size_t>(kind)];
}

/// Throws if there is no kind of that name.
DataKind data_kind_from_name(std::string_view name);

/// Fills `bytes` with elements, and returns the period in bytes after which they repeat. Copying is
/// far quicker than generating, and a prime period lines up with no row or tile.
size_t fill_with_noise(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind, Random& random);

/// Writes the non-finite values of `special` or `masked` data into a tensor in host memory. Returns
/// whether it changed anything.
bool add_special_values(const TensorDesc& tensor, DataKind kind, Random& random);

}  // namespace aicf::harness
