// The variants of a script. `declared` is one of its `kernels`.
#pragma once

#include <aicf/sdk/plugin.hpp>

#include "steps.hpp"

namespace aicf::script {

/// One that replays what a launcher does. `op` is null if another plugin defines it.
void add_launcher(sdk::Plugin& plugin, const std::shared_ptr<Script>& script,
                  const std::shared_ptr<Modules>& modules, const Json& declared,
                  const AicfOpDesc* op);

/// Those that the jit plugin makes of a .cu file and a description.
void add_jit_variants(sdk::Plugin& plugin, const Script& script, const Json& declared);

// As in base::ScriptServices.
bool can_export(const KernelVariant* variant);
Status export_variant(const KernelVariant* variant, const AicfCall* call, const char* folder);

}  // namespace aicf::script
