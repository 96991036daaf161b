// A variant of cast is given integers and bools only if it says that it understands them.
#pragma once

#include <aicf/base/dtype.hpp>
#include <string_view>

namespace aicf::ops {

constexpr const char* kIntegersWord = "integers";

/// Whether a variant needs that word to be given an operand of this dtype.
constexpr bool needs_integers_word(std::string_view op, AicfDtype dtype) {
  return op == "cast" && !base::is_float(dtype) && !base::is_fp8(dtype);
}

}  // namespace aicf::ops
