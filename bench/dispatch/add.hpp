// One small kernel, and two ways to launch it.
#pragma once

#include <aicf/abi.h>

namespace aicf::bench {

void launch_add(const float* a, const float* b, float* out, int64_t count, Stream stream);

/// Its one variant calls `launch_add`.
const AicfPlugin* add_plugin();

}  // namespace aicf::bench
