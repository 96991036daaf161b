// cuBLAS is not linked, since merely loading it takes 200 MiB. The first call of one of its
// functions opens it, and those are made only with a GPU at hand.
#pragma once

#include <aicf/abi.h>

#include <string>

namespace aicf::cublas {

/// Finds it without opening it, and returns what tells its build from others. If it is missing,
/// this takes the instance out of service.
std::string find_library(const AicfHost& host);

}  // namespace aicf::cublas
