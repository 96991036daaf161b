// How long a kernel takes on a problem with a given tactic. Host code, and a pure function.
#pragma once

#include "problem.hpp"

namespace aicf::tensor_core {

double estimate_microseconds(const Shape& shape, const Problem& problem, const Tactic& tactic,
                             const AicfDeviceInfo& device);

}  // namespace aicf::tensor_core
