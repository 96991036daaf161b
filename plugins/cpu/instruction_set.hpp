#pragma once

#include <string_view>

#include "kernels.hpp"

namespace aicf::cpu {

/// The widest kernels that this processor runs, up to `limit`: "portable", "avx2" or "avx512".
const Kernels& best_kernels(std::string_view limit);

}  // namespace aicf::cpu
