#include "harness/data/noise.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/portable.hpp>
#include <aicf/sdk/tensor.hpp>
#include <algorithm>
#include <cmath>

#include "harness/data/parallel.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kPeriod = 262139;  // elements; a prime
constexpr size_t kPeriodsPerThread = 32;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double real_value(AicfDtype dtype, DataKind kind, Random& random) {
  const double centred = random.fraction() * 2 - 1;
  const double noise = std::copysign(1.0 / 16, centred) + centred * (31.0 / 16);
  switch (kind) {
    case DataKind::small: return noise / (sdk::is_fp8(dtype) ? 16 : 256);
    case DataKind::large: return noise * 64;
    case DataKind::wide: return noise * (1 << random.below(12)) / 128;
    case DataKind::negative: return -std::abs(noise);
    case DataKind::unit: return std::abs(noise) * 0.45;
    case DataKind::offset: return noise + (sdk::dtype_size(dtype) >= 4 ? 1000 : 24);
    default: return noise;
  }
}

double integer_value(AicfDtype dtype, Random& random) {
  if (dtype == AICF_BOOL) return random.below(2);
  const auto magnitude = static_cast<double>(random.between(1, 100));
  const bool is_signed = dtype >= AICF_I64 && dtype <= AICF_I8;
  return is_signed && random.one_in(2) ? -magnitude : magnitude;
}

void generate(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind, Random& random) {
  const bool unpacked = sdk::visit_dtype(dtype, [&](auto element) {
    for (size_t offset = 0; offset < bytes.size(); offset += sizeof element) {
      element = static_cast<decltype(element)>(is_real(dtype) ? real_value(dtype, kind, random)
                                                              : integer_value(dtype, random));
      std::memcpy(&bytes[offset], &element, sizeof element);
    }
  });
  if (unpacked) return;
  // Every bit pattern of a packed dtype is a finite value.
  for (std::byte& pair : bytes) pair = static_cast<std::byte>(random.next());
}

void sprinkle(const TensorDesc& tensor, Random& random) {
  const int64_t count = sdk::element_count(tensor);
  for (const double value : {0.0, -0.0, kInfinity, -kInfinity, std::nan("")}) {
    // Some are left out, or one NaN would hide all the others from a reduction.
    if (!random.one_in(3)) sdk::store(tensor, random.below(count), value);
  }
}

/// Masks the start of one row, the end of another and the whole of a third.
void mask(const TensorDesc& tensor, Random& random) {
  const int64_t length = sdk::broadcast_length(tensor, 1);
  const int64_t rows = sdk::element_count(tensor) / length;
  const int64_t first_row = random.below(rows);
  const std::array<std::pair<int64_t, int64_t>, 3> runs{
      {{0, length - 1 - random.below(sdk::ceil_div(length, 4))},
       {1 + random.below(length), length},
       {0, length}}};
  for (int64_t run = 0; run < std::min<int64_t>(rows, runs.size()); ++run) {
    for (int64_t column = runs[run].first; column < runs[run].second; ++column) {
      sdk::store(tensor, (first_row + run) % rows * length + column, -kInfinity);
    }
  }
}

}  // namespace

DataKind data_kind_from_name(std::string_view name) {
  const auto* found = std::ranges::find(kDataKindNames, name);
  if (found == kDataKindNames.end()) {
    throw sdk::Error(AICF_INVALID_ARGUMENT,
                     fmt::format("'{}' is no kind of test data; the kinds are {}", name,
                                 fmt::join(kDataKindNames, ", ")));
  }
  return static_cast<DataKind>(found - kDataKindNames.begin());
}

size_t fill_with_noise(std::span<std::byte> bytes, AicfDtype dtype, DataKind kind, Random& random) {
  const size_t period = std::min(bytes.size(), kPeriod * std::max(1, sdk::dtype_size(dtype)));
  generate(bytes.first(period), dtype, kind, random);
  if (period == bytes.size()) return period;

  const size_t share = period * kPeriodsPerThread;
  parallel_for(sdk::ceil_div(bytes.size() - period, share), usable_cores(), [&](size_t piece) {
    const size_t begin = period + piece * share;
    for (size_t at = begin; at < std::min(begin + share, bytes.size()); at += period) {
      std::memcpy(&bytes[at], bytes.data(), std::min(period, bytes.size() - at));
    }
  });
  return period;
}

bool add_special_values(const TensorDesc& tensor, DataKind kind, Random& random) {
  if (!is_real(tensor.dtype) || sdk::element_count(tensor) == 0) return false;
  if (kind == DataKind::special) sprinkle(tensor, random);
  if (kind == DataKind::masked) mask(tensor, random);
  return kind == DataKind::special || kind == DataKind::masked;
}

}  // namespace aicf::harness
