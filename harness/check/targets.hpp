// Which library files a check concerns. Nothing is loaded here.
#pragma once

#include <string>
#include <vector>

#include "harness/check/check.hpp"
#include "loader/manifest.hpp"

namespace aicf::harness {

/// The manifest that the options or the environment name, or else the installed one.
loader::Manifest manifest_for(const CheckOptions& options);

/// The gate's, or else the one that the environment names.
std::string cache_folder_for(const CheckOptions& options);

/// The name of the GPU to check on, unless the options say "cpu".
inline std::string gpu_for(const CheckOptions& options) {
  return options.device.empty() ? "cuda" : options.device;
}

/// The manifest's table for the plugin of this name in this file, or null.
const loader::PluginEntry* entry_for(const loader::Manifest& manifest, const std::string& path,
                                     std::string_view name);

/// The files that a host with these options would try to load, in its order. `with_disabled` adds
/// those that the manifest is known to disable.
std::vector<std::string> discovered_files(const loader::Manifest& manifest,
                                          const CheckOptions& options, bool with_disabled);

/// The absolute path if `argument` spells a file, and "" if it is a plugin's name. Throws
/// INVALID_ARGUMENT if there is no such file.
std::string file_named_by(const std::string& argument);

}  // namespace aicf::harness
