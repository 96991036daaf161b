// Small pieces of parsing and printing, none of which depends on the locale.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::formats {

/// Keeps empty parts: "a,,b" has three, and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string join(std::span<const int64_t> values, std::string_view separator);
std::string join(std::span<const std::string> words, std::string_view separator);

/// Whether it is a C identifier.
bool is_identifier(std::string_view text);

/// Quoted, where need be, so that a POSIX shell reads it as one word.
std::string shell_word(const std::string& word);

// These throw INVALID_ARGUMENT unless the whole text is one value.
int64_t parse_integer(std::string_view text);
std::vector<int64_t> parse_integers(std::string_view text, char separator);
double parse_real(std::string_view text);
AicfDtype parse_dtype(std::string_view text);

/// The shortest text that `parse_real` reads back exactly.
std::string real_text(double value);

}  // namespace aicf::formats
