#pragma once

#include <aicf/sdk/op.hpp>

namespace aicf::ops::attention {

void answer(const sdk::Call& call, const sdk::Reference& query);

}  // namespace aicf::ops::attention
