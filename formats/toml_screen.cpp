#include "formats/toml_screen.hpp"

#include <algorithm>

#include "formats/error.hpp"
#include "formats/toml_reader.hpp"

namespace aicf::formats {
namespace {

/// The position after the string that starts at `start`, in any of TOML's four kinds of quotes.
size_t skip_string(std::string_view text, size_t start) {
  const char mark = text[start];
  const std::string triple(3, mark);
  const bool multiline = text.substr(start).starts_with(triple);
  const std::string_view close = std::string_view(triple).substr(multiline ? 0 : 2);
  size_t at = start + close.size();
  while (at < text.size() && !text.substr(at).starts_with(close)) {
    at += mark == '"' && text[at] == '\\' ? 2 : 1;
  }
  if (at >= text.size()) return text.size();
  // A multi-line string may end in quotes of its own.
  return multiline ? text.find_first_not_of(mark, at) : at + 1;
}

}  // namespace

void screen_toml(std::string_view text, const std::string& path) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    reject("{}:1: the file is UTF-16 or binary, and TOML must be saved as UTF-8", path);
  }
  int brackets = 0;
  int dots = 0;
  for (size_t at = 0; at < text.size();) {
    switch (text[at]) {
      case '#': at = text.find('\n', at); continue;
      case '"':
      case '\'': at = skip_string(text, at); continue;
      case '[':
      case '{': ++brackets; break;
      case ']':
      case '}': --brackets; break;
      case '.': ++dots; break;
      case '=':
      case ',':
      case '\n': dots = 0; break;
      default: break;
    }
    if (brackets > kMaxTomlNesting || dots >= kMaxTomlNesting) {
      reject("{}:{}: the nesting is deeper than the limit of {}", path,
             std::ranges::count(text.substr(0, at), '\n') + 1, kMaxTomlNesting);
    }
    ++at;
  }
}

}  // namespace aicf::formats
