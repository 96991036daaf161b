#pragma once

#include <aicf/sdk/op.hpp>

namespace aicf::ops::gemm {

void answer(const sdk::Call& call, const sdk::Reference& query);

}  // namespace aicf::ops::gemm
