// A folder with a manifest and plugins, as a user would lay them out.
#pragma once

#include "loader/loader.hpp"
#include "loader/locations.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

/// The bytes of one of the libraries that CMakeLists.txt builds. The loader is linked into this
/// program, which is in tests/bin, so it takes tests/ for its prefix.
inline std::string library_file(const std::string& name) {
  return contents_of(as_library(loader::install_prefix() + "/loader/libraries/" + name));
}

struct Site : Scratch {
  /// Copies the plugin `kind` to `name`, and returns its path.
  std::string add(const std::string& name, const std::string& kind) const {
    return write(name, library_file("loader_" + kind));
  }

  /// `more` follows two lines, which search plugins/ alone.
  [[nodiscard]] loader::LoadResult load(const std::string& more = "",
                                        const loader::LoadOptions& options = {}) const {
    write("plugins/README.txt", "not a library");
    const std::string text = "bundled = false\nsearch_paths = ['plugins']\n" + more;
    return loader::load_plugins(loader::read_manifest(write("m.toml", text)), options);
  }

  [[nodiscard]] std::string refusal(const std::string& more,
                                    const loader::LoadOptions& options = {}) const {
    return refusal_of([&] { static_cast<void>(load(more, options)); });
  }
};

/// "alpha beta"
inline std::string names_in(const loader::LoadResult& result) {
  std::string names;
  for (const auto& plugin : result.plugins)
    names.append(names.empty() ? "" : " ") += plugin->name();
  return names;
}

}  // namespace aicf::test
