// Launches a problem whose tensors are too large to fill, and judges one corner of it.
#pragma once

#include "harness/check/trial.hpp"

namespace aicf::harness {

struct SparseResult : TrialResult {
  double seconds = 0;  ///< of processor time, which also passes while a GPU is waited for
};

/// `corner` is `whole` with shorter axes or other strides, such that the last elements along each
/// dimension of `whole` make up that problem. Only they get data. If the axes are the same, only
/// they get memory. It has not run if the machine lacks the room. Throws GpuFault.
SparseResult run_sparse(Lab& lab, const core::Problem& whole, const core::Problem& corner);

}  // namespace aicf::harness
