// Floats as integers that compare as PyTorch sorts: NaN is the largest, and the zeros are equal.
#pragma once

#include <aicf/sdk/portable.hpp>
#include <cmath>
#include <cstring>

namespace aicf::decode {

/// No key is 0.
AICF_HOST_DEVICE uint32_t key_of(float value) {
  const float unsigned_zero = value + 0.0F;
  int32_t bits = 0;
  memcpy(&bits, &unsigned_zero, sizeof bits);
  return std::isnan(value) ? ~0U : bits ^ (bits >> 31 | INT32_MIN);
}

AICF_HOST_DEVICE float value_of_key(uint32_t key) {
  constexpr uint32_t kSign = 1U << 31;
  const uint32_t bits = key >= kSign ? key - kSign : ~key;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// A value and its index as one number. The largest is that of the first of the largest values.
/// None is 0.
AICF_HOST_DEVICE uint64_t ranked(float value, uint32_t index) {
  return uint64_t{key_of(value)} << 32 | ~index;
}
AICF_HOST_DEVICE float value_in(uint64_t rank) { return value_of_key(rank >> 32); }
AICF_HOST_DEVICE uint32_t index_in(uint64_t rank) { return ~static_cast<uint32_t>(rank); }

}  // namespace aicf::decode
