// From a manifest to running plugins.
#pragma once

#include <aicf/abi.h>

#include <memory>
#include <string>
#include <vector>

#include "loader/admission.hpp"
#include "loader/manifest.hpp"
#include "loader/plugin.hpp"

namespace aicf::loader {

struct LoadOptions {
  /// Libraries to load whatever the manifest says, as with --plugin. Each is required.
  std::vector<std::string> files{};
  std::vector<std::string> folders{};          // further search paths, as from AICF_PLUGIN_PATH
  std::vector<const AicfPlugin*> linked_in{};  // each outranks any file, and must load
  std::string cache_folder{};
  Log log{};
  /// Bundled libraries are opened as copies too, and none that is open for writing is loaded.
  bool live = false;
  Admission* gate = nullptr;
  /// The plugins of the last load. One is kept if its library, options and watched files are
  /// unchanged, or if what should replace it fails.
  std::vector<std::shared_ptr<const Plugin>> serving{};
};

struct Skipped {
  enum class Cause {
    kFailed,    // it could not be loaded
    kDisabled,  // the manifest says so; its `init` never ran, and its variants are unknown
    kShadowed   // an earlier file holds a plugin of the same name
  };
  std::string path;
  std::string reason;  // follows "skipped PATH: "
  std::string plugin;  // its name if that is known, or else what the file's name suggests
  Cause cause = Cause::kFailed;
  bool old_build_serves = false;
  bool quarantined = false;
  std::vector<std::string> sources{};  // of a quarantined plugin: files whose change may cure it
};

struct LoadResult {
  std::vector<std::shared_ptr<const Plugin>> plugins;  // sorted by name
  std::vector<Skipped> skipped;
  /// For the caller to log: each skipped file that is not just disabled, each missing folder, and
  /// each plugin, variant rule or pinned variant in the manifest that names nothing.
  std::vector<std::string> warnings;
};

/// A bad plugin is skipped and the rest load. Throws INVALID_ARGUMENT if a required one fails.
LoadResult load_plugins(const Manifest& manifest, const LoadOptions& options);

}  // namespace aicf::loader
