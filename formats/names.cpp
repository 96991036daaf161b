#include "formats/names.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace aicf::formats {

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

}  // namespace aicf::formats
