// Each variant has a file of its own, since each takes seconds to compile.
#pragma once

#include <aicf/sdk/plugin.hpp>

namespace aicf::smem_tiled {

void add_large(sdk::Plugin& plugin);
void add_small(sdk::Plugin& plugin);
void add_strided(sdk::Plugin& plugin);

}  // namespace aicf::smem_tiled
