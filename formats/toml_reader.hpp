// A strict reader of TOML. A value of the wrong type or an unknown key is INVALID_ARGUMENT with its
// file and line, where toml++ alone would quietly give a default.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace toml {
inline namespace v3 {
class node;
}
}  // namespace toml

namespace aicf::formats {

/// The limit on brackets within brackets, and on the parts of a dotted key.
constexpr int kMaxTomlNesting = 32;

/// One value of a file, which it keeps alive.
class TomlValue {
 public:
  /// The top table of a file. `path` is for messages.
  static TomlValue parse(std::string_view text, const std::string& path);

  /// Its key in its table; for an element, the array's.
  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] int line() const;
  /// "FILE:LINE"
  [[nodiscard]] std::string where() const;
  /// Throws "FILE:LINE: 'KEY' must be EXPECTED, not a string".
  [[noreturn]] void reject_type(std::string_view expected) const;

  [[nodiscard]] bool is_bool() const;
  [[nodiscard]] bool is_integer() const;
  [[nodiscard]] bool is_real() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_array() const;

  [[nodiscard]] bool as_bool() const;
  [[nodiscard]] int64_t as_integer() const;
  [[nodiscard]] double as_real() const;
  [[nodiscard]] std::string as_string() const;
  [[nodiscard]] std::vector<TomlValue> as_array() const;
  /// A table's values, in the file's order.
  [[nodiscard]] std::vector<TomlValue> as_table() const;
  /// A table as a JSON object. Dates, infinities and NaN become strings.
  [[nodiscard]] std::string as_json() const;

  // These three are for tables.
  void allow_keys(std::initializer_list<std::string_view> keys) const;
  [[nodiscard]] std::optional<TomlValue> find(std::string_view key) const;
  [[nodiscard]] TomlValue require(std::string_view key) const;

  /// For a top table: refuses a `version` other than 1, the default.
  void check_version() const;

 private:
  struct Document;
  TomlValue(std::shared_ptr<const Document> document, const toml::node& node, std::string_view key,
            bool is_element = false);

  std::shared_ptr<const Document> document_;
  const toml::node* node_;
  std::string key_;
  bool is_element_;
};

/// Text as a TOML string, in quotes.
std::string toml_string(std::string_view text);

}  // namespace aicf::formats
