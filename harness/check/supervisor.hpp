// The parent's side: runs children, and turns their deaths into findings.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "harness/check/check.hpp"

namespace aicf::harness {

/// The plugin's name and variants, none checked yet, or else the finding that it does not load.
PluginReport list_plugin(const std::string& path, const CheckOptions& options);

/// Faults in its exports, and in starting and stopping it where there is no GPU.
std::vector<Finding> check_lifecycle(const std::string& path, const CheckOptions& options);

/// Fills in each variant's report and passes it to `on_verdict`. One child serves them all, and is
/// replaced if it dies. Returns findings that concern the whole plugin.
std::vector<Finding> check_variants(const std::string& path, std::span<VariantReport> variants,
                                    const CheckOptions& options,
                                    const std::function<void(const VariantReport&)>& on_verdict);

}  // namespace aicf::harness
