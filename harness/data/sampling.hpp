// Which elements of a result are compared when the reference is too slow for all of them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace aicf::harness {

/// At most about `count` row-major positions, ascending: every one if there are no more than that.
/// Otherwise a quarter lie on corners, edges and the borders of power-of-two tiles, and the rest
/// are spread so evenly that any tile of a few times its share of the area holds one.
std::vector<int64_t> sample_positions(std::span<const int64_t> shape, int64_t count, uint64_t seed);

}  // namespace aicf::harness
