// Results as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cli/terminal.hpp"

namespace aicf::cli {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
void print_json(const Json& json);

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
inline Json or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

}  // namespace aicf::cli
