#pragma once

#include <aicf/sdk/op.hpp>

#include "experts.hpp"

namespace aicf::quantized::experts {

/// The reference of aicf.experts. docs/reference/error-bounds.md gives its bound.
void answer_query(const sdk::Call& call, const sdk::Reference& query);

}  // namespace aicf::quantized::experts
