// Splitting and joining text, and messages about it. Nothing here depends on the locale.
#pragma once

#include <aicf/base/error.hpp>
#include <algorithm>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::base {

namespace detail {
inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, int64_t number) { text += std::to_string(number); }
}  // namespace detail

/// Strings and integers, one after another.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

/// For a mistake in a call, or in something that a person wrote.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw invalid(cat(parts...));
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Whether it is a C identifier.
inline bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word_character);
}

/// Keeps empty parts: "a,,b" has three, and "" has one.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (true) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

/// Of strings or integers.
template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    detail::append(text += before, part);
    before = separator;
  }
  return text;
}

/// "a, b or c"
inline std::string list_of(std::span<const std::string> parts, std::string_view conjunction) {
  if (parts.size() < 2) return join(parts, "");
  return cat(join(parts.first(parts.size() - 1), ", "), " ", conjunction, " ", parts.back());
}

/// Text from outside in single quotes, cut to a readable length, with control characters escaped.
inline std::string quote(std::string_view text) {
  constexpr size_t kLongest = 160;
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string result = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (result.size() > kLongest + (continues_character ? 3 : 0)) return result + "...'";
    if (byte < 0x20 || byte == 0x7F) {
      result += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 15]};
    } else {
      result += c;
    }
  }
  return result + "'";
}

/// Insertions, deletions, replacements and swaps of neighbours, whatever the case of the letters.
inline size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  a = a.substr(0, 160);
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = last[j - 1] + (lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1);
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

/// The candidate that is the fewest edits from `name`; empty if there are none.
inline std::string nearest_name(std::string_view name, std::span<const std::string> candidates) {
  const auto distance = [&](const std::string& other) { return edit_distance(name, other); };
  return candidates.empty() ? "" : *std::ranges::min_element(candidates, {}, distance);
}

/// The end of a message about an unknown name: "; did you mean 'enabled'?". When nothing is close
/// it lists the candidates, or gives the nearest of many. Empty if there are none.
inline std::string suggestion(std::string_view name, std::span<const std::string> candidates) {
  constexpr size_t kMostListed = 20;
  if (candidates.empty()) return {};
  const std::string nearest = nearest_name(name, candidates);
  if (2 * edit_distance(name, nearest) <= std::max(name.size(), nearest.size())) {
    return cat("; did you mean ", quote(nearest), "?");
  }
  if (candidates.size() > kMostListed) return cat("; the nearest is ", quote(nearest));
  return cat("; the choices are ", join(candidates, ", "));
}

/// The position of `name` in `names`. Otherwise it rejects it as an unknown `what`.
inline size_t choose(std::string_view name, const std::vector<std::string>& names,
                     std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) reject("unknown ", what, " ", quote(name), suggestion(name, names));
  return static_cast<size_t>(found - names.begin());
}

}  // namespace aicf::base
