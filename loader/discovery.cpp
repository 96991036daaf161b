#include "loader/discovery.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <algorithm>
#include <set>

#include "loader/locations.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;

constexpr std::string_view kLibraryPrefix = "lib";

std::string file_name(const std::string& path) { return to_utf8(to_path(path).filename()); }

/// Sorted, since the order in which a folder lists its files is arbitrary.
std::vector<std::string> libraries_in(const std::string& folder,
                                      std::vector<std::string>& warnings) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(to_path(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = to_utf8(entry->path().filename());
    if (name.ends_with(platform::kLibrarySuffix) && !name.starts_with('.')) {
      paths.push_back(to_utf8(entry->path()));
    }
  }
  if (error) {
    warnings.push_back(fmt::format("cannot look for plugins in {}: {}", folder, error.message()));
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> folders_to_search(const Manifest& manifest,
                                           std::span<const std::string> extra_folders) {
  std::vector<std::string> folders = manifest.search_paths;
  for (const std::string& folder : extra_folders)
    folders.push_back(platform::absolute_path(folder));
  if (manifest.bundled) folders.push_back(bundled_plugin_folder());
  return folders;
}

/// Keeps the first of the candidates that lead to one file.
void remove_repeats(std::vector<Candidate>& candidates) {
  std::set<fs::path> files;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    std::error_code error;
    const fs::path file = fs::canonical(to_path(candidate.path), error);
    return !files.insert(error ? to_path(candidate.path) : file).second;
  });
}

}  // namespace

Discovery discover(const Manifest& manifest, std::span<const std::string> files,
                   std::span<const std::string> folders) {
  Discovery found;
  for (const std::string& file : files) {
    found.candidates.push_back({.path = resolve_library_path(file), .named_by_caller = true});
  }
  for (const PluginEntry& entry : manifest.plugins) {
    if (entry.path.empty()) continue;
    found.candidates.push_back({.path = resolve_library_path(entry.path), .entry = &entry});
  }
  for (const std::string& folder : folders_to_search(manifest, folders)) {
    for (std::string& path : libraries_in(folder, found.warnings)) {
      if (manifest.discover || entry_named_like(manifest, path) != nullptr) {
        found.candidates.push_back({.path = std::move(path)});
      } else {
        found.unlisted.push_back(library_stem(path));
      }
    }
  }
  remove_repeats(found.candidates);
  return found;
}

std::string resolve_library_path(const std::string& path) {
  std::string absolute = platform::absolute_path(path);
  const std::string name = file_name(absolute);
  for (const std::string_view prefix : {std::string_view(), kLibraryPrefix}) {
    for (const std::string_view suffix : {std::string_view(), platform::kLibrarySuffix}) {
      const fs::path file =
          to_path(absolute).replace_filename(to_path(fmt::format("{}{}{}", prefix, name, suffix)));
      std::error_code error;
      if (fs::is_regular_file(file, error)) return to_utf8(file);
    }
  }
  return absolute;
}

std::string library_stem(const std::string& path) {
  const std::string stem = to_utf8(to_path(path).stem());
  return stem.substr(stem.starts_with(kLibraryPrefix) ? kLibraryPrefix.size() : 0);
}

const PluginEntry* entry_named_like(const Manifest& manifest, const std::string& path) {
  const PluginEntry* entry = manifest.find_plugin(to_utf8(to_path(path).stem()));
  return entry != nullptr ? entry : manifest.find_plugin(library_stem(path));
}

}  // namespace aicf::loader
