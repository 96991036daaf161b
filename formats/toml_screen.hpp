// A pass over TOML text before toml++ sees it.
#pragma once

#include <string>
#include <string_view>

namespace aicf::formats {

/// Refuses, with the file and line, what toml++ would explain badly or not survive: UTF-16, and
/// nesting beyond kMaxTomlNesting, since a long dotted key overflows its stack.
void screen_toml(std::string_view text, const std::string& path);

}  // namespace aicf::formats
