// The plugin's own kernels, for the parts of the op's contract that cuDNN does not keep.
#pragma once

#include "graph.hpp"

namespace aicf::cudnn {

void load_kernels();

/// cuDNN trusts its indices. So it gets clamped copies, which take the first `index_bytes` of the
/// workspace.
IndexOperands clamp_indices(const sdk::Call& call, const Problem& problem);
uint64_t index_bytes(const Problem& problem);

/// cuDNN gives NaN for a negative scale, which shows only at the launch, too late to decline. This
/// computes a call whose scale is not positive, slowly.
void attend_plainly(const sdk::Call& call);

}  // namespace aicf::cudnn
