// The reference of a fused op that has none of its own, from those of the ops that it stands for.
#pragma once

#include <aicf/abi.h>

namespace aicf::harness {

/// As AicfOpDesc::reference, but it throws. Every step but the one that is asked about is computed
/// in whole.
void answer_by_decomposition(const AicfOpDesc& op, const AicfCall& call,
                             const AicfReferenceQuery& query);

}  // namespace aicf::harness
