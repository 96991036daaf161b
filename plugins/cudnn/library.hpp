// cuDNN is opened at run time and not linked, so that the plugin loads quietly where it is missing.
#pragma once

#include <aicf/base/nvidia_libraries.hpp>
#include <cstddef>

namespace aicf::cudnn {

/// Opens it once for the process, and returns its version, such as 91900. cuDNN's functions may be
/// called from then on. Throws if it is missing.
size_t open_library(const base::NvidiaLibraries& nvidia);

}  // namespace aicf::cudnn
