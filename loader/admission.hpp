// The two points at which the loader asks whether a plugin may come in.
#pragma once

#include <aicf/base/error.hpp>
#include <string>
#include <vector>

#include "loader/discovery.hpp"
#include "loader/library_file.hpp"
#include "loader/plugin.hpp"

namespace aicf::loader {

/// Keeps a whole library out.
struct Quarantine : base::Error {
  explicit Quarantine(const std::string& reason, std::string plugin_name = {},
                      std::vector<std::string> source_paths = {})
      : base::Error(AICF_ERROR, "quarantined: " + reason),
        plugin(std::move(plugin_name)),
        sources(std::move(source_paths)) {}

  std::string plugin;                // empty if it is not known
  std::vector<std::string> sources;  // what its `init` had named through watch_file
};

/// Both are called for each library file that is to get a new instance, and throw to refuse it.
class Admission {
 public:
  virtual ~Admission() = default;

  /// Before any of its code runs.
  virtual void admit_library(const LibraryFile& file, const Candidate& candidate) = 0;
  /// After `init`. It may quarantine single variants. `serving` is what it would replace, or null.
  virtual void admit_instance(Plugin& plugin, const Plugin* serving) = 0;
};

}  // namespace aicf::loader
