#include "harness/check/targets.hpp"

#include <fstream>

#include "loader/discovery.hpp"
#include "loader/locations.hpp"
#include "platform/file.hpp"

namespace aicf::harness {

loader::Manifest manifest_for(const CheckOptions& options) {
  const std::string path =
      options.manifest.empty() ? loader::read_environment().manifest : options.manifest;
  return path.empty() ? loader::read_default_manifest() : loader::read_manifest(path);
}

std::string cache_folder_for(const CheckOptions& options) {
  if (options.for_gate) return options.for_gate->cache_folder;
  const std::string folder = loader::read_environment().cache_folder;
  return folder.empty() ? loader::default_cache_folder() : folder;
}

const loader::PluginEntry* entry_for(const loader::Manifest& manifest, const std::string& path,
                                     std::string_view name) {
  for (const loader::PluginEntry& entry : manifest.plugins) {
    if (!entry.path.empty() && loader::resolve_library_path(entry.path) == path) return &entry;
  }
  return name.empty() ? loader::entry_named_like(manifest, path) : manifest.find_plugin(name);
}

std::vector<std::string> discovered_files(const loader::Manifest& manifest,
                                          const CheckOptions& options, bool with_disabled) {
  const loader::Discovery found =
      loader::discover(manifest, options.extra_files, loader::read_environment().plugin_path);
  std::vector<std::string> files;
  for (const loader::Candidate& candidate : found.candidates) {
    const loader::PluginEntry* entry = entry_for(manifest, candidate.path, "");
    if (with_disabled || candidate.named_by_caller || entry == nullptr || entry->enabled) {
      files.push_back(candidate.path);
    }
  }
  return files;
}

std::string file_named_by(const std::string& argument) {
  // A plugin's name has none of these, so nothing in the working directory is loaded unasked.
  if (argument.find_first_of("./\\") == std::string::npos) return "";
  std::string path = loader::resolve_library_path(argument);
  platform::open_file(path);
  return path;
}

}  // namespace aicf::harness
