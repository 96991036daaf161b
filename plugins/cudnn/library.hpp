// cuDNN is opened at run time and not linked, so that the plugin loads quietly where it is missing.
#pragma once

#include <cstddef>
#include <string>

namespace aicf::cudnn {

/// Opens it once for the process, and returns its version, such as 91900. That is 0 if it is
/// missing. Otherwise cuDNN's functions may be called from then on.
size_t open_library(const std::string& plugin_folder);

}  // namespace aicf::cudnn
