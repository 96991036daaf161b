#include "loader/source_file.hpp"

#include <aicf/base/path.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>
#include <array>

#include "formats/error.hpp"
#include "loader/file_state.hpp"
#include "loader/locations.hpp"
#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

struct SourceKind {
  std::string_view suffix;
  std::string_view reader;
};

const SourceKind* kind_of_source(std::string_view path) {
  static constexpr std::array<SourceKind, 2> kKinds{{{".py", "python"}, {".cu", "jit"}}};
  for (const SourceKind& kind : kKinds) {
    if (path.ends_with(kind.suffix)) return &kind;
  }
  return nullptr;
}

std::string bundled_library(std::string_view name) {
  return base::cat(bundled_plugin_folder(), "/", name, platform::kLibrarySuffix);
}

}  // namespace

bool is_source_file(const std::string& path) { return kind_of_source(path) != nullptr; }

std::string reader_of(const std::string& source) {
  const SourceKind& kind = *kind_of_source(source);
  std::string library = bundled_library(kind.reader);
  if (change_mark(library) == 0) {
    formats::reject("a {} file needs the {} plugin, and this aicf was built without it",
                    kind.suffix, kind.reader);
  }
  return library;
}

std::string plugin_name_of(const std::string& source) {
  constexpr size_t kLongestName = 64;
  std::string name = base::to_utf8(base::to_path(source).stem()).substr(0, kLongestName);
  if (change_mark(bundled_library(name)) != 0) name += kind_of_source(source)->suffix;
  std::ranges::replace_if(
      name, [](char c) { return c != '-' && !base::is_word_character(c); }, '_');
  return name;
}

std::atomic<bool>& is_sweeping() {
  static std::atomic<bool> flag = false;
  return flag;
}

}  // namespace aicf::loader
