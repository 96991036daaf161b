#include "cli/templates.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "formats/error.hpp"
#include "formats/text.hpp"
#include "platform/file.hpp"

namespace aicf::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxTemplateBytes = 1 << 20;

/// Where a template's reader stands in one @if.
enum class Branch { sought, taken, past };

/// In one pass, so that a value is never itself taken for a key.
std::string substituted(std::string_view line, const std::map<std::string, std::string>& values) {
  std::string text;
  while (!line.empty()) {
    const size_t close = line.front() == '@' ? line.find('@', 1) : std::string_view::npos;
    const auto value = close == std::string_view::npos
                           ? values.end()
                           : values.find(std::string(line.substr(1, close - 1)));
    text += value != values.end() ? value->second : line.substr(0, 1);
    line.remove_prefix(value != values.end() ? close + 1 : 1);
  }
  return text;
}

std::string render(const Templates& templates, const fs::path& file) {
  const std::string source = platform::read_file(base::to_utf8(file), kMaxTemplateBytes);
  std::vector<std::string_view> lines = base::split(source, '\n');
  if (lines.back().empty()) lines.pop_back();
  std::vector<Branch> open;
  std::string text;
  for (std::string_view line : lines) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::vector<std::string_view> words = base::split(line, ' ');
    const std::string_view first = words.front();
    if (first == "@if") open.push_back(Branch::sought);
    if (first == "@if" || first == "@elif" || first == "@else" || first == "@end") {
      if (open.empty()) formats::reject("{} has {} without @if", base::to_utf8(file), first);
      const bool holds = first == "@else" ||
                         std::ranges::find_first_of(words, templates.conditions) != words.end();
      if (first == "@end") {
        open.pop_back();
      } else if (open.back() != Branch::sought) {
        open.back() = Branch::past;
      } else if (holds) {
        open.back() = Branch::taken;
      }
    } else if (std::ranges::all_of(open, [](Branch branch) { return branch == Branch::taken; })) {
      if (first == "@include") {
        text += templates.part(words.back());
      } else if (const std::string filled = substituted(line, templates.values);
                 line.empty() || !filled.empty()) {
        text += filled + '\n';
      }
    }
  }
  if (!open.empty()) formats::reject("{} has @if without @end", base::to_utf8(file));
  return text;
}

}  // namespace

std::map<std::string, std::string> Templates::project() const {
  const fs::path root = folder / "project";
  std::map<std::string, std::string> files;
  for (const fs::path& file : fs::recursive_directory_iterator(root)) {
    std::string text = file.extension() == ".in" ? render(*this, file) : "";
    if (text.empty()) continue;
    std::string path = file.lexically_relative(root).replace_extension().generic_string();
    if (const size_t at = path.find("NAME"); at != std::string::npos) {
      path.replace(at, 4, values.at("name"));
    }
    files.emplace(std::move(path), std::move(text));
  }
  return files;
}

std::string Templates::part(std::string_view name) const {
  return render(*this, folder / "parts" / (std::string(name) + ".in"));
}

std::string Templates::section(const std::string& file, const std::string& word) const {
  Templates narrowed = *this;
  narrowed.conditions.push_back(word);
  std::string text = render(narrowed, folder / (file + ".in"));
  if (!text.empty()) text.pop_back();
  return text;
}

bool Templates::has_file(const std::string& file) const {
  std::error_code error;
  return fs::is_regular_file(folder / (file + ".in"), error);
}

bool Templates::holds(std::string_view word) const {
  return std::ranges::count(conditions, word) != 0;
}

}  // namespace aicf::cli
