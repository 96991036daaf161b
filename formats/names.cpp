#include "formats/names.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace aicf::formats {
namespace {

constexpr size_t kMaxShownLength = 160;
constexpr size_t kMaxListedNames = 20;

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// Insertions, deletions, replacements and swaps of neighbours, whatever the case of the letters.
size_t edit_distance(std::string_view a, std::string_view b) {
  a = a.substr(0, kMaxShownLength);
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

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view text) {
  // On a mismatch only the latest star needs to take more, so the time is never exponential.
  size_t star = std::string_view::npos;
  size_t star_end = 0;
  size_t p = 0;
  for (size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      star_end = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

size_t literal_count(std::string_view pattern) {
  return std::ranges::count_if(pattern, [](char c) { return c != '*' && c != '?'; });
}

std::string nearest_name(std::string_view name, std::span<const std::string> candidates) {
  std::string nearest;
  size_t fewest = SIZE_MAX;
  for (const std::string& candidate : candidates) {
    const size_t edits = edit_distance(name, candidate);
    if (edits < fewest) {
      fewest = edits;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggestion(std::string_view name, std::span<const std::string> candidates) {
  if (candidates.empty()) return {};
  const std::string nearest = nearest_name(name, candidates);
  if (2 * edit_distance(name, nearest) <= std::max(name.size(), nearest.size())) {
    return "; did you mean " + quote(nearest) + "?";
  }
  if (candidates.size() > kMaxListedNames) return "; the nearest is " + quote(nearest);
  std::string list;
  for (const std::string& candidate : candidates) list += (list.empty() ? "" : ", ") + candidate;
  return "; the choices are " + list;
}

// The controls from U+0080 to U+009F count too, in UTF-8 or as stray bytes.
std::string printable(std::string_view text) {
  std::string result;
  int bytes_to_come = 0;  // of a character
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool continues = bytes_to_come > 0 && (byte & 0xC0) == 0x80;
    bytes_to_come = continues ? bytes_to_come - 1 : std::countl_one(byte) - 1;
    const bool is_high_control = (byte & 0xE0) == 0x80 && (!continues || result.back() == '\xC2');
    if (is_high_control && continues) result.pop_back();
    const bool is_low_control = (byte < ' ' && c != '\n' && c != '\t') || byte == 0x7F;
    result += is_low_control || is_high_control ? '?' : c;
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string result = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool continues_character = (byte & 0xC0) == 0x80;
    if (result.size() > kMaxShownLength + (continues_character ? 3 : 0)) return result + "...'";
    if (byte < 0x20 || byte == 0x7F) {
      result += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 15]};
    } else {
      result += c;
    }
  }
  return result + "'";
}

}  // namespace aicf::formats
