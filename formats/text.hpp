// Small pieces of parsing and printing, none of which depends on the locale.
#pragma once

#include <aicf/base/text.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::formats {

/// Quoted, where need be, so that a POSIX shell reads it as one word.
std::string shell_word(const std::string& word);

/// The words between spaces. One that has a quote at its start, or after = or :, is read as a
/// shell would. In any other, quotes and backslashes are ordinary characters.
std::vector<std::string> split_words(std::string_view line);

// These throw INVALID_ARGUMENT unless the whole text is one value.
int64_t parse_integer(std::string_view text);
std::vector<int64_t> parse_integers(std::string_view text, char separator);
double parse_real(std::string_view text);

/// The shortest text that `parse_real` reads back exactly.
std::string real_text(double value);

}  // namespace aicf::formats
