// Reads what a library file exports, without loading it.
#pragma once

#include <string>
#include <vector>

namespace aicf::harness {

/// The functions and variables that a library exports besides aicf_plugin_entry. Weak symbols,
/// which templates leave behind, and the linker's own are not counted. Empty if the file is
/// unreadable.
std::vector<std::string> extra_exports(const std::string& path);

}  // namespace aicf::harness
