// How long a kernel takes on a problem with a given tactic. Host code, and a pure function.
#pragma once

#include "problem.hpp"

namespace aicf::tensor_core {

/// How many clusters run at once if each block has an SM to itself.
int clusters_at_one_block_per_sm(const Tactic& tactic, const AicfDeviceInfo& device);

double estimate_microseconds(const Shape& shape, const GemmArguments& problem, const Tactic& tactic,
                             const AicfDeviceInfo& device);

}  // namespace aicf::tensor_core
