// aicf.quantize: rows in fp8 with a scale for each group of columns, as gemm_quantized takes them.
#pragma once

#include <aicf/sdk/portable.hpp>
#include <cfloat>

#include "plugin.hpp"

namespace aicf::quantized {

constexpr const char* kQuantizeOp = "aicf.quantize";
constexpr float kLargestFp8 = 448;

struct QuantizeAttr {
  uint32_t struct_size = sizeof(QuantizeAttr);
  int64_t group = 128;
};

/// From a group's largest magnitude, which is NaN if any element is. Its reciprocal is finite.
AICF_HOST_DEVICE float scale_for(float largest) {
  if (!(largest <= FLT_MAX)) return NAN;
  return largest < kLargestFp8 * FLT_MIN ? FLT_MIN : largest / kLargestFp8;
}

}  // namespace aicf::quantized
