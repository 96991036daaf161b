// The ops that every host knows. <aicf/builtin_ops.h> specifies them.
#pragma once

#include <aicf/abi.h>

#include <span>

namespace aicf::ops {

/// Their descriptors, which stay valid until the process ends.
std::span<const AicfOpDesc* const> builtin_ops();

}  // namespace aicf::ops
