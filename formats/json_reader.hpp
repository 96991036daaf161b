// JSON from outside.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace aicf::formats {

constexpr int kMaxJsonNesting = 32;

/// Throws INVALID_ARGUMENT, with the line and column, unless the text is one JSON object. The
/// words NaN and Infinity, which Python writes, are read as null.
nlohmann::json parse_json_object(std::string_view text);

/// A value as a message shows it.
std::string quote_json(const nlohmann::json& value);

}  // namespace aicf::formats
