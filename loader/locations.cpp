#include "loader/locations.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <aicf/base/path.hpp>
#include <algorithm>
#include <fstream>

#include "formats/text.hpp"
#include "loader/image.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::loader {
namespace {

constexpr const char* kPluginFolder = "/lib/aicf/plugins";
constexpr const char* kBuildIdFolder = "/lib/aicf/build-ids";

std::string find_own_library() {
  static constexpr char kInThisLibrary = 0;
  std::error_code error;
  return base::to_utf8(std::filesystem::weakly_canonical(
      base::to_path(platform::module_containing(&kInThisLibrary)), error));
}

// The system may know this library by a relative path, so ask before the program changes folder.
[[maybe_unused]] const bool kAskedAtLoad = !install_prefix().empty();

}  // namespace

std::string own_library() {
  static const std::string& path = *new std::string(find_own_library());  // still there during exit
  return path;
}

std::string install_prefix() {
  static const std::string& prefix =
      *new std::string(base::to_utf8(base::to_path(own_library()).parent_path().parent_path()));
  return prefix;
}

std::string bundled_plugin_folder() { return install_prefix() + kPluginFolder; }

bool is_bundled(const std::string& library, const std::string& prefix) {
  const std::filesystem::path file = base::to_path(library);
  std::error_code error;
  if (!equivalent(file.parent_path(), base::to_path(prefix + kPluginFolder), error)) return false;
  std::string recorded;
  std::ifstream(base::to_path(prefix + kBuildIdFolder) / file.stem()) >> recorded;
  std::string id;
  base::guarded(nullptr, 0, [&] {
    for (const uint8_t byte : os::build_id(library)) id += fmt::format("{:02x}", byte);
  });
  return !id.empty() && id == recorded;
}

std::string default_manifest_path() {
  return install_prefix() + "/share/aicf/plugin_manifest.toml";
}

std::string command_path() {
  return install_prefix().append("/bin/aicf").append(platform::kProgramSuffix);
}

bool command_is_on_path() {
  const std::filesystem::path name = base::to_path(command_path()).filename();
  const std::string folders = platform::environment_variable("PATH");
  return std::ranges::any_of(base::split(folders, platform::kPathListSeparator), [&](auto folder) {
    std::error_code unreadable;
    return is_regular_file(base::to_path(folder) / name, unreadable);
  });
}

std::string default_cache_folder() {
  const std::string caches = platform::user_cache_folder();
  return caches.empty() ? "" : caches + "/aicf";
}

Environment read_environment() {
  Environment environment{.manifest = platform::environment_variable("AICF_MANIFEST")};
  const std::string plugin_path = platform::environment_variable("AICF_PLUGIN_PATH");
  for (const std::string_view folder : base::split(plugin_path, platform::kPathListSeparator)) {
    if (!folder.empty()) environment.plugin_path.emplace_back(folder);
  }
  if (const std::string folder = platform::environment_variable("AICF_CACHE_DIR");
      !folder.empty()) {
    environment.cache_folder = platform::absolute_path(folder);
  }
  return environment;
}

}  // namespace aicf::loader
