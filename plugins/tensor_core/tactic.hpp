// Chooses how to launch a kernel on a problem, by a model of its time. The model also ranks the
// kernels when no timings are stored. Host code only, and a pure function of the problem.
#pragma once

#include <climits>

#include "problem.hpp"

namespace aicf::tensor_core {

struct Choice {
  Tactic tactic;
  double microseconds;
};

Choice choose_tactic(const Shape& shape, const GemmArguments& problem, const AicfDeviceInfo& device,
                     int most_blocks = INT_MAX);

}  // namespace aicf::tensor_core
