// A whole plugin in one .cu file, which `aicf check` builds for itself.
#pragma once

#include <string>

namespace aicf::cli {

/// A .cu file with AICF_DEFINE_PLUGIN. The loader takes any other for a JIT kernel.
bool is_plugin_source(const std::string& path);

/// Runs CMake in the cache folder, and returns the library. Throws with what that printed.
std::string build_plugin(const std::string& source);

}  // namespace aicf::cli
