// Finds and opens cuBLAS, NVRTC and cuDNN for the bundled plugins. The first file of these is
// taken:
//
//   1. in a worker process, the one that its parent took;
//   2. the one that the process has loaded, as PyTorch does;
//   3. that of NVIDIA's pip packages, if aicf is itself a pip package;
//   4. one in LD_LIBRARY_PATH, CUDA_HOME, CUDA_PATH or CONDA_PREFIX;
//   5. that of the toolkit that built aicf, of /usr/local/cuda or /opt/cuda, or of the system.
//
// A process can hold several NVRTCs, so there 2 comes last: compiled kernels and their timings then
// stay the same whether or not PyTorch was imported.
#pragma once

#include <aicf/base/nvidia_libraries.hpp>
#include <string>
#include <string_view>

namespace aicf::loader {

/// The major version of the CUDA that aicf was built with, or 0.
int bundled_cuda_major();

/// Such as "cuBLAS".
std::string_view title_of(base::NvidiaLibrary library);
/// How the user gets it, such as "run `pip install nvidia-cublas-cu12`".
std::string how_to_install(base::NvidiaLibrary library, int cuda_major);

// As in base::NvidiaServices, but these two throw.
const base::NvidiaFile& find_nvidia_library(base::NvidiaLibrary library, int cuda_major);
void* open_nvidia_library(base::NvidiaLibrary library, const std::string& path);

/// NAME=VALUE, for the environment of a worker process.
std::string nvidia_libraries_for_worker();

}  // namespace aicf::loader
