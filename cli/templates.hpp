// Fills in the templates of `aicf new`. sdk/templates/README.md gives their syntax.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::cli {

struct Templates {
  std::filesystem::path folder;
  std::map<std::string, std::string> values;  ///< of each @KEY@
  std::vector<std::string> conditions;        ///< the words for which an @if holds

  /// The text of each file of the project, by its relative path.
  [[nodiscard]] std::map<std::string, std::string> project() const;
  [[nodiscard]] std::string part(std::string_view name) const;
  /// A file of the folder, without its ".in", for which `word` holds too. It has no last newline.
  [[nodiscard]] std::string section(const std::string& file, const std::string& word) const;

  [[nodiscard]] bool has_file(const std::string& file) const;
  [[nodiscard]] bool holds(std::string_view word) const;
};

}  // namespace aicf::cli
