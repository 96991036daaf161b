// Matching names against globs, and finding the name that someone meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace aicf::formats {

/// `*` matches any run of characters, '/' included, and `?` matches one.
bool glob_matches(std::string_view pattern, std::string_view text);

/// The characters of a glob that are not wildcards.
size_t literal_count(std::string_view pattern);

/// The candidate that is the fewest edits from `name`; empty if there are none.
std::string nearest_name(std::string_view name, std::span<const std::string> candidates);

/// The end of a message about an unknown name: "; did you mean 'enabled'?". When nothing is close
/// it lists the candidates, or gives the nearest of many. Empty if there are none.
std::string suggestion(std::string_view name, std::span<const std::string> candidates);

/// With '?' for each control character but line ends and tabs, so that text from outside cannot
/// steer a terminal.
std::string printable(std::string_view text);

/// Text from outside in single quotes, cut to a readable length, with control characters escaped.
std::string quote(std::string_view text);

}  // namespace aicf::formats
