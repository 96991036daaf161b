// A small picture of where a result is wrong.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace aicf::harness {

/// A caption and up to 12 rows of up to 64 cells. The last dimension runs across, and the others
/// down. `compared` and `wrong` are row-major positions.
std::vector<std::string> error_map(std::string_view name, std::span<const int64_t> shape,
                                   std::span<const int64_t> compared,
                                   std::span<const int64_t> wrong);

}  // namespace aicf::harness
