#include "formats/text.hpp"

#include <aicf/base/dtype.hpp>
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

AicfDtype parse_dtype(std::string_view text) {
  if (const AicfDtype dtype = base::dtype_from_name(text)) return dtype;
  std::vector<std::string> names;
  for (AicfDtype dtype = AICF_F64; base::dtype_bits(dtype) != 0; ++dtype) {
    names.emplace_back(base::dtype_name(dtype));
  }
  reject("unknown dtype {}{}", base::quote(text), base::suggestion(text, names));
}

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

}  // namespace aicf::formats
