// Where aicf's own files are: relative to the aicf library, wherever that was moved.
#pragma once

#include <string>
#include <vector>

namespace aicf::loader {

/// The file of libaicf.
std::string own_library();
/// The folder that holds bin/, lib/ and share/.
std::string install_prefix();
std::string bundled_plugin_folder();
/// Whether the library at this canonical path came with aicf: it lies in that folder, and is the
/// very build that was made for it.
bool is_bundled(const std::string& library, const std::string& prefix = install_prefix());
std::string default_manifest_path();
/// The `aicf` command.
std::string command_path();
/// Whether a shell finds a program of that name.
bool command_is_on_path();

/// The user's cache folder for aicf, such as ~/.cache/aicf; empty if the user has no home.
std::string default_cache_folder();

/// The AICF_* variables that name files, as they are now. Each is empty if it is not set.
struct Environment {
  std::string manifest{};                  // AICF_MANIFEST
  std::vector<std::string> plugin_path{};  // AICF_PLUGIN_PATH, less its empty entries
  std::string cache_folder{};              // AICF_CACHE_DIR, made absolute
};
Environment read_environment();

}  // namespace aicf::loader
