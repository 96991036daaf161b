// Which files a manifest asks for. Nothing is opened here.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/manifest.hpp"

namespace aicf::loader {

struct Candidate {
  std::string path;                    // absolute, and the file may not exist
  const PluginEntry* entry = nullptr;  // the table whose `path` named it
  bool named_by_caller = false;
};

struct Discovery {
  /// Each file once. Of two plugins with one name the earlier serves, so the order is: the caller's
  /// files, the manifest's paths, its search paths, the caller's folders, the bundled plugins.
  std::vector<Candidate> candidates;
  std::vector<std::string> unlisted;  // the stems of the files that `discover = false` left out
  std::vector<std::string> warnings;  // folders that could not be listed
};

Discovery discover(const Manifest& manifest, std::span<const std::string> files,
                   std::span<const std::string> folders);

/// The absolute path of the library that `path` names, with or without "lib" and ".so".
std::string resolve_library_path(const std::string& path);

/// The name that a file suggests: my_gemm for out/libmy_gemm.so.
std::string library_stem(const std::string& path);

/// The table that a file's name suggests, or null.
const PluginEntry* entry_named_like(const Manifest& manifest, const std::string& path);

}  // namespace aicf::loader
