#include "harness/data/placement.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <array>
#include <cmath>

namespace aicf::harness {

Placement Placement::of(const TensorDesc& tensor, size_t guard) {
  constexpr double kLargestSpan = 0x1p50;  // exact in a double, and beyond any machine
  double before = 0;
  double after = 0;
  if (base::element_count(tensor) != 0) {
    after = 1;
    for (int dim = 0; dim < tensor.ndim; ++dim) {
      const double reach = static_cast<double>(tensor.shape[dim] - 1) * tensor.stride[dim];
      (reach < 0 ? before : after) += std::abs(reach);
    }
  }
  const double element = base::dtype_bits(tensor.dtype) / 8.0;
  if ((before + after) * element > kLargestSpan) {
    throw base::Error(AICF_INVALID_ARGUMENT,
                      fmt::format("a tensor that spans {} is too large for memory",
                                  describe_bytes((before + after) * element)));
  }
  const auto bytes_before = static_cast<size_t>(std::ceil(before * element));
  const size_t origin = base::round_up(guard + bytes_before, AICF_MAX_ALIGNMENT) +
                        tensor.alignment % AICF_MAX_ALIGNMENT;
  const size_t end = origin + static_cast<size_t>(std::ceil(after * element));
  return {.begin = origin - bytes_before, .origin = origin, .end = end, .size = end + guard};
}

std::vector<int64_t> coordinates_of(const TensorDesc& tensor, int64_t position) {
  std::vector<int64_t> coordinates(tensor.ndim);
  for (int dim = tensor.ndim - 1; dim >= 0; --dim) {
    coordinates[dim] = position % tensor.shape[dim];
    position /= tensor.shape[dim];
  }
  return coordinates;
}

std::string describe_bytes(double bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.4g} {}", bytes, kUnits[unit]);
}

}  // namespace aicf::harness
