// The values that some kinds of test data put at chosen places in their noise.
#pragma once

#include "harness/data/noise.hpp"

namespace aicf::harness {

/// Writes them into an operand's tensor in host memory. Returns whether this kind has any for it.
bool add_special_values(const TensorDesc& tensor, const AicfOperandDesc& operand, DataKind kind,
                        base::Random& random);

}  // namespace aicf::harness
