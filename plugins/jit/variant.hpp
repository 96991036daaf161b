// A kernel as the host sees it.
#pragma once

#include "kernel.hpp"

namespace aicf::jit {

void add_variant(sdk::Plugin& plugin, std::unique_ptr<Kernel> kernel);

/// Stands in for a description that has a mistake, so that `explain` shows it, `check` does not
/// pass, and a reload keeps the kernel that was serving.
void add_broken_variant(sdk::Plugin& plugin, const sdk::VariantInfo& info,
                        const std::string& mistake);

}  // namespace aicf::jit
