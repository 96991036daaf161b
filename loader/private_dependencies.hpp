// The libraries that come with a plugin. They are rebuilt as it is, and so are copied as it is.
#pragma once

#include "loader/copy.hpp"
#include "loader/image.hpp"

namespace aicf::loader {

/// Copies them, and adds them to the plugin's order. One that the program has itself loaded stays
/// the program's. Throws INVALID_ARGUMENT if one is not a whole library.
void add_private_dependencies(CopyOrder& plugin, const os::Linkage& linkage);

}  // namespace aicf::loader
