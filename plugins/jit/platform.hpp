// All that depends on the operating system.
#pragma once

#include "files.hpp"

namespace aicf::jit::platform {

/// The name of NVRTC's library, and how the name of the library that it needs begins.
std::string nvrtc_file_name(int cuda_major);
std::string_view nvrtc_builtins_prefix();
/// Where CUDA toolkits and the system keep libraries, the likeliest first.
std::vector<Path> library_folders();

/// Throws the reason if it cannot. The library is never closed: NVRTC does not expect that.
void* open_library(const Path& path);
void* find_symbol(void* library, const char* name);

bool is_writable_by_everyone(const Path& path);

}  // namespace aicf::jit::platform
