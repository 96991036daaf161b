// What a decomposition may be made of.
#pragma once

#include <vector>

#include "loader/plugin.hpp"
#include "ops/builtin.hpp"

namespace aicf::loader {

/// The built-in ops, and those of the fused op's own plugin, which may be null.
inline std::vector<const AicfOpDesc*> ops_for_steps(const Plugin* plugin) {
  const auto builtin = ops::builtin_ops();
  std::vector<const AicfOpDesc*> all(builtin.begin(), builtin.end());
  if (plugin == nullptr) return all;
  for (const OpCopy& op : plugin->ops()) all.push_back(&op.descriptor());
  return all;
}

}  // namespace aicf::loader
