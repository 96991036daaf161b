// Names in a manifest that match nothing that was loaded. They are warnings and not errors, since
// one manifest may serve machines that have different plugins.
#pragma once

#include <string>
#include <vector>

#include "loader/discovery.hpp"
#include "loader/loader.hpp"

namespace aicf::loader {

/// Of those that were loaded, skipped or left unlisted, each once.
std::vector<std::string> plugin_names(const LoadResult& loaded, const Discovery& found);

/// A message, with the line and the nearest name, for each plugin table, variant rule and pin that
/// names nothing. What names a skipped plugin is taken to be right.
std::vector<std::string> unknown_names(const Manifest& manifest, const LoadResult& loaded,
                                       const Discovery& found);

}  // namespace aicf::loader
