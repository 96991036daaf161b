// The fallback of each fused op: a variant that runs the ops which it stands for, each by the
// variant that selection prefers. The variants' plugin is named "decomposed".
#pragma once

#include <memory>

#include "core/select/selection.hpp"

namespace aicf::core {

constexpr const char* kDecomposedPlugin = "decomposed";

/// A registry with those variants too. The policy must outlive every `prepare` of them.
std::shared_ptr<const Registry> make_registry(loader::Manifest manifest, loader::LoadResult loaded,
                                              const SelectionPolicy& policy, const Log& log,
                                              const Registry* last);

}  // namespace aicf::core
