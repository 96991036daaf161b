// How long a kernel takes on a problem with a given tactic. Host code, and pure functions.
#pragma once

#include "costs.hpp"
#include "problem.hpp"

namespace aicf::tensor_core {

/// How many clusters run at once if each block has an SM to itself.
int clusters_at_one_block_per_sm(const Tactic& tactic, const AicfDeviceInfo& device);

double estimate_microseconds(const Shape& shape, const GemmArguments& problem, const Tactic& tactic,
                             const AicfDeviceInfo& device, const Costs& costs = {});

/// What cuBLAS is expected to take on an aligned 16-bit product with at most a bias. For any other
/// it is infinity, since cuBLAS then is slow, declines, or was not measured.
double vendor_microseconds(const sdk::Gemm& gemm, const AicfDeviceInfo& device,
                           const Costs& costs = {});

}  // namespace aicf::tensor_core
