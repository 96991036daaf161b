#include "formats/text.hpp"

#include <aicf/sdk/dtype.hpp>
#include <algorithm>
#include <charconv>

#include "formats/error.hpp"
#include "formats/names.hpp"

namespace aicf::formats {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

template <class Number>
Number parse_number(std::string_view text, std::string_view kind) {
  const bool has_plus = text.starts_with('+') && !text.starts_with("+-");
  const char* const end = text.data() + text.size();
  Number value{};
  const auto [stop, error] = std::from_chars(text.data() + (has_plus ? 1 : 0), end, value);
  if (stop != end || error == std::errc::invalid_argument) {
    reject("{} is not {}", quote(text), kind);
  }
  if (error != std::errc{}) reject("{} is out of range", quote(text));
  return value;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string join(std::span<const int64_t> values, std::string_view separator) {
  std::vector<std::string> words;
  for (const int64_t value : values) words.push_back(std::to_string(value));
  return join(words, separator);
}

std::string join(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) text.append(i == 0 ? "" : separator).append(words[i]);
  return text;
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, [](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

int64_t parse_integer(std::string_view text) { return parse_number<int64_t>(text, "an integer"); }

std::vector<int64_t> parse_integers(std::string_view text, char separator) {
  std::vector<int64_t> values;
  for (const std::string_view part : split(text, separator)) {
    values.push_back(parse_integer(trim(part)));
  }
  return values;
}

double parse_real(std::string_view text) { return parse_number<double>(text, "a number"); }

AicfDtype parse_dtype(std::string_view text) {
  if (const AicfDtype dtype = sdk::dtype_from_name(text)) return dtype;
  std::vector<std::string> names;
  for (AicfDtype dtype = AICF_F64; sdk::dtype_bits(dtype) != 0; ++dtype) {
    names.emplace_back(sdk::dtype_name(dtype));
  }
  reject("unknown dtype {}{}", quote(text), suggestion(text, names));
}

std::string real_text(double value) { return fmt::format("{}", value); }

std::string shell_word(const std::string& word) {
  const bool plain = std::ranges::all_of(word, [](char c) {
    return is_identifier({&c, 1}) ||
           std::string_view("0123456789:=@+%,./-").find(c) != std::string_view::npos;
  });
  if (plain && !word.empty()) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

}  // namespace aicf::formats
