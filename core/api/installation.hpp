// For front ends: where aicf's own files are.
#pragma once

#include "loader/locations.hpp"

namespace aicf::core {

using loader::bundled_plugin_folder;
using loader::command_is_on_path;
using loader::command_path;
using loader::install_prefix;

}  // namespace aicf::core
