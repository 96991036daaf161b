// Between the UTF-8 strings that aicf passes around and the platform's own paths.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace aicf::base {

inline std::filesystem::path to_path(std::string_view utf8) {
  return std::u8string(utf8.begin(), utf8.end());
}

/// With forward slashes on Windows too, so that paths can be joined and compared as text.
inline std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text =
      std::filesystem::path::preferred_separator == '/' ? path.u8string() : path.generic_u8string();
  return {text.begin(), text.end()};
}

}  // namespace aicf::base
