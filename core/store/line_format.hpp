// Lines of fields between tabs, as the caches store them and as workers exchange them.
// docs/internals/cache-files.md gives the format.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/locked_file.hpp"

namespace aicf::core {

/// Sixteen hexadecimal digits.
std::string hash_text(uint64_t hash);

/// Each field is escaped, and follows a tab.
void append_fields(std::string& line, std::initializer_list<std::string_view> fields);
std::string fields_of(std::initializer_list<std::string_view> fields);
/// Their count, and then each.
void append_list(std::string& line, std::span<const std::string> items);

/// Of an integer, an enum or a bool that is not negative.
template <class Whole>
std::string number_text(Whole value) {
  return std::to_string(static_cast<uint64_t>(value));
}

/// Reads what those wrote.
class Fields {
 public:
  explicit Fields(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  /// False once a field was missing, or was not the number that it should be.
  [[nodiscard]] bool sound() const { return sound_; }

  std::string_view raw();
  std::string text();
  uint64_t hash() { return number<uint64_t>(raw(), 16); }
  std::vector<std::string> list();

  template <class Number>
  Number number() {
    return number<Number>(raw());
  }
  /// An enum or a bool.
  template <class Choice>
  Choice choice() {
    return static_cast<Choice>(number<int>());
  }

  template <class Number, class... Base>
  Number number(std::string_view field, Base... base) {
    Number value{};
    const char* end = field.data() + field.size();
    const auto [stop, error] = std::from_chars(end - field.size(), end, value, base...);
    if (error != std::errc() || stop != end) sound_ = false;
    return value;
  }

 private:
  std::string_view rest_;
  bool sound_ = true;
};

/// The tag, a checksum of the fields, and the fields.
std::string seal_line(std::string_view tag, std::string_view fields);
/// Empty if the line has another tag or is damaged.
std::optional<Fields> unseal_line(std::string_view tag, std::string_view line);

/// Appends whole lines. A writer that was killed may have left half of one, which is removed.
void append_lines(platform::LockedFile& file, std::string_view tag, std::string_view lines);

/// Calls `visit` with each line that is not blank.
template <class Visit>
void for_each_line(std::string_view text, Visit&& visit) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!line.empty() && line != "\r") visit(line);
  }
}

}  // namespace aicf::core
