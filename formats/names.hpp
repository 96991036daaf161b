// Matching names against globs, and showing text from outside.
#pragma once

#include <aicf/base/text.hpp>
#include <string>
#include <string_view>

namespace aicf::formats {

/// `*` matches any run of characters, '/' included, and `?` matches one.
bool glob_matches(std::string_view pattern, std::string_view text);

/// Likewise, where the id of a tactic, PLUGIN/NAME#1, also matches what its variant's does.
inline bool id_matches(std::string_view pattern, std::string_view id) {
  return glob_matches(pattern, id) || glob_matches(pattern, id.substr(0, id.find('#')));
}

/// The characters of a glob that are not wildcards.
size_t literal_count(std::string_view pattern);

/// With '?' for each control character but line ends and tabs, so that text from outside cannot
/// steer a terminal.
std::string printable(std::string_view text);

}  // namespace aicf::formats
