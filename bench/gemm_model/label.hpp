// How a survey names a kernel with a tactic.
#pragma once

#include <fmt/core.h>

#include "plugins/tensor_core/problem.hpp"

namespace aicf::tensor_core {

/// Such as "wave_128x192/2x1/s2": the variant, its sharers, and then its narrowing, splits, groups
/// or relay, stream-K and blocks for each SM where it has them.
inline std::string label_of(const Shape& shape, const Tactic& tactic) {
  std::string label =
      fmt::format("{}/{}x{}", name_of(shape), tactic.sharers.rows, tactic.sharers.columns);
  if (tactic.narrowing > 0) label += fmt::format("/n{}", tactic.narrowing);
  if (tactic.splits > 1) label += fmt::format("/s{}", tactic.splits);
  if (tactic.groups > 1) label += fmt::format("/{}{}", tactic.relays ? 'r' : 'g', tactic.groups);
  if (tactic.stream_k) label += "/k";
  if (tactic.blocks_per_sm > 1) label += fmt::format("/b{}", tactic.blocks_per_sm);
  return label;
}

}  // namespace aicf::tensor_core
