// The ops that every host knows.
#pragma once

#include <aicf/abi.h>

#include <memory>
#include <span>
#include <vector>

namespace aicf::ops {

using OpList = std::vector<std::shared_ptr<const AicfOpDesc>>;

/// Their descriptors, which stay valid until the process ends.
std::span<const AicfOpDesc* const> builtin_ops();

}  // namespace aicf::ops
