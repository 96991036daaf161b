// All that depends on the operating system.
#pragma once

#include "files.hpp"

namespace aicf::jit::platform {

void* find_symbol(void* library, const char* name);

bool is_writable_by_everyone(const Path& path);

}  // namespace aicf::jit::platform
