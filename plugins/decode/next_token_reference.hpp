#pragma once

#include "host.hpp"

namespace aicf::decode {

/// A row's token, by sorting in float64. It is left open where f32 might choose another.
sdk::Expected expected_token(const NextToken& call, int64_t row);

}  // namespace aicf::decode
