// The reference of a fused op that has none of its own, from those of the ops that it stands for.
#pragma once

#include "core/model/op.hpp"

namespace aicf::harness {

/// As AicfOpDesc::reference, but it throws. Of the intermediates it computes only what the answers
/// need, and where even that is too much, it leaves some answers open.
void answer_by_decomposition(const core::Op& op, const AicfCall& call,
                             const AicfReferenceQuery& query, size_t threads);

}  // namespace aicf::harness
