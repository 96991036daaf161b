// Integers and small arithmetic for the host, nvcc and NVRTC alike.
#pragma once

#include <aicf/base/portable.hpp>

namespace aicf::sdk {

using base::ceil_div;
using base::round_up;

}  // namespace aicf::sdk
