#pragma once

#include <aicf/sdk/op.hpp>

namespace aicf::ops {

void gemm_reference(const sdk::Call& call, const sdk::Reference& query);

}  // namespace aicf::ops
