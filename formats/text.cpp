#include "formats/text.hpp"

#include <algorithm>
#include <charconv>

#include "formats/error.hpp"
#include "formats/names.hpp"

namespace aicf::formats {
namespace {

template <class Number>
Number parse_number(std::string_view text, std::string_view kind) {
  const bool has_plus = text.starts_with('+') && !text.starts_with("+-");
  const char* const end = text.data() + text.size();
  Number value{};
  const auto [stop, error] = std::from_chars(text.data() + (has_plus ? 1 : 0), end, value);
  if (stop != end || error == std::errc::invalid_argument) {
    reject("{} is not {}", base::quote(text), kind);
  }
  if (error != std::errc{}) reject("{} is out of range", base::quote(text));
  return value;
}

/// Takes from `rest` what a word has from its first quote on.
std::string take_quoted(std::string_view& rest) {
  std::string word;
  while (!rest.empty() && !base::trim(rest.substr(0, 1)).empty()) {
    const bool is_quote = rest[0] == '\'' || rest[0] == '"';
    if (!is_quote && rest[0] == '\\' && rest.size() > 1) rest.remove_prefix(1);
    const size_t last = is_quote ? rest.find(rest[0], 1) : 0;
    if (last == std::string_view::npos) reject("{} lacks a closing quote", base::quote(rest));
    word += is_quote ? rest.substr(1, last - 1) : rest.substr(0, 1);
    rest.remove_prefix(last + 1);
  }
  return word;
}

}  // namespace

int64_t parse_integer(std::string_view text) { return parse_number<int64_t>(text, "an integer"); }

std::vector<int64_t> parse_integers(std::string_view text, char separator) {
  std::vector<int64_t> values;
  for (const std::string_view part : base::split(text, separator)) {
    values.push_back(parse_integer(base::trim(part)));
  }
  return values;
}

double parse_real(std::string_view text) { return parse_number<double>(text, "a number"); }

std::string real_text(double value) { return fmt::format("{}", value); }

std::string shell_word(const std::string& word) {
  const bool plain = std::ranges::all_of(word, [](char c) {
    return base::is_identifier({&c, 1}) ||
           std::string_view("0123456789:=@+%,./-").find(c) != std::string_view::npos;
  });
  if (plain && !word.empty()) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  while (!(line = base::trim(line)).empty()) {
    std::string& word = words.emplace_back();
    while (!line.empty() && !base::trim(line.substr(0, 1)).empty()) {
      const bool may_open = word.empty() || word.back() == '=' || word.back() == ':';
      if (may_open && (line[0] == '\'' || line[0] == '"')) {
        word += take_quoted(line);
      } else {
        word += line[0];
        line.remove_prefix(1);
      }
    }
  }
  return words;
}

}  // namespace aicf::formats
