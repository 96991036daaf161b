// Where a context's registries come from: its manifest and plugins, as they are on disk now.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/api/context.hpp"
#include "core/api/manifest_file.hpp"
#include "loader/locations.hpp"

namespace aicf::core {

/// Relative paths are resolved once, so the program may change its working directory afterwards.
class RegistrySource {
 public:
  /// What becomes of a plugin whose library is no longer in its search path.
  enum class Vanished { kRemove, kKeep };

  RegistrySource(const ContextOptions& options, const loader::Environment& environment,
                 std::string cache_folder, const SelectionPolicy& policy, Log log);

  /// A registry that shares with `serving` all that is unchanged; that is null the first time. It
  /// does not repeat the last load's warnings. Throws if the manifest or a required plugin is bad.
  /// One thread at a time may call it.
  [[nodiscard]] std::shared_ptr<const Registry> load(const Registry* serving,
                                                     Vanished vanished = Vanished::kRemove);

  /// What `next` has done to `last`.
  [[nodiscard]] ReloadReport compare(const Registry& last, const Registry& next) const;

  /// The files and folders on which the next load depends.
  [[nodiscard]] std::vector<std::string> paths(const Registry& serving) const;

 private:
  [[nodiscard]] loader::Manifest read_manifest(bool again, bool unasked);
  [[nodiscard]] bool would_find(const loader::Manifest& manifest, const std::string& path) const;
  void keep_vanished(const Registry& serving, const loader::Manifest& manifest,
                     loader::LoadResult& loaded) const;
  void require_folders(const loader::Manifest& manifest) const;

  std::optional<loader::Manifest> parsed_manifest_;
  ManifestFile manifest_file_;
  loader::LoadOptions options_;
  const SelectionPolicy* policy_;
  Trust* trust_;
  Log log_;
  std::set<std::string> last_warnings_;
  std::vector<loader::Skipped> skipped_at_start_;
};

}  // namespace aicf::core
