#include "formats/toml_reader.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/toml_screen.hpp"

namespace aicf::formats {
namespace {

std::string_view kind_of(const toml::node& node) {
  switch (node.type()) {
    case toml::node_type::table: return "a table";
    case toml::node_type::array: return "an array";
    case toml::node_type::string: return "a string";
    case toml::node_type::integer: return "an integer";
    case toml::node_type::floating_point: return "a float";
    case toml::node_type::boolean: return "a boolean";
    default: return "a date or time";
  }
}

}  // namespace

struct TomlValue::Document {
  std::string path;
  toml::table top;
};

TomlValue::TomlValue(std::shared_ptr<const Document> document, const toml::node& node,
                     std::string_view key, bool is_element)
    : document_(std::move(document)), node_(&node), key_(key), is_element_(is_element) {}

TomlValue TomlValue::parse(std::string_view text, const std::string& path) {
  screen_toml(text, path);
  const auto document = std::make_shared<Document>();
  document->path = path;
  try {
    document->top = toml::parse(text);
  } catch (const toml::parse_error& error) {
    reject("{}:{}: this is not valid TOML: {}", path, error.source().begin.line,
           error.description());
  }
  return {document, document->top, ""};
}

int TomlValue::line() const { return static_cast<int>(node_->source().begin.line); }

std::string TomlValue::where() const { return fmt::format("{}:{}", document_->path, line()); }

void TomlValue::reject_type(std::string_view expected) const {
  const std::string found =
      is_string() ? "the string " + base::quote(as_string()) : std::string(kind_of(*node_));
  reject("{}: {}{} must be {}, not {}", where(), is_element_ ? "each element of " : "",
         base::quote(key_), expected, found);
}

bool TomlValue::is_bool() const { return node_->is_boolean(); }
bool TomlValue::is_integer() const { return node_->is_integer(); }
bool TomlValue::is_real() const { return node_->is_floating_point(); }
bool TomlValue::is_string() const { return node_->is_string(); }
bool TomlValue::is_array() const { return node_->is_array(); }

bool TomlValue::as_bool() const {
  if (!is_bool()) reject_type("a boolean, true or false");
  return node_->as_boolean()->get();
}

int64_t TomlValue::as_integer() const {
  if (!is_integer()) reject_type("an integer");
  return node_->as_integer()->get();
}

double TomlValue::as_real() const {
  if (!is_real()) reject_type("a float");
  return node_->as_floating_point()->get();
}

std::string TomlValue::as_string() const {
  if (!is_string()) reject_type("a string");
  return node_->as_string()->get();
}

std::vector<TomlValue> TomlValue::as_array() const {
  if (node_->is_table()) reject_type(fmt::format("an array, as [[{}]] makes", key_));
  if (!is_array()) reject_type("an array");
  std::vector<TomlValue> elements;
  for (const toml::node& node : *node_->as_array())
    elements.push_back({document_, node, key_, true});
  return elements;
}

std::vector<TomlValue> TomlValue::as_table() const {
  if (!node_->is_table()) reject_type("a table");
  std::vector<TomlValue> values;
  for (const auto& [key, node] : *node_->as_table()) values.push_back({document_, node, key.str()});
  std::ranges::sort(values, [](const TomlValue& a, const TomlValue& b) {
    return a.node_->source().begin < b.node_->source().begin;
  });
  return values;
}

std::string TomlValue::as_json() const {
  if (!node_->is_table()) reject_type("a table");
  std::ostringstream json;
  json << toml::json_formatter(*node_);
  return json.str();
}

void TomlValue::allow_keys(std::initializer_list<std::string_view> keys) const {
  for (const TomlValue& value : as_table()) {
    if (std::ranges::count(keys, value.key()) != 0) continue;
    reject("{}: unknown key {}{}", value.where(), base::quote(value.key()),
           base::suggestion(value.key(), std::vector<std::string>(keys.begin(), keys.end())));
  }
}

std::optional<TomlValue> TomlValue::find(std::string_view key) const {
  if (!node_->is_table()) reject_type("a table");
  const toml::node* node = node_->as_table()->get(key);
  if (node == nullptr) return std::nullopt;
  return TomlValue(document_, *node, key);
}

TomlValue TomlValue::require(std::string_view key) const {
  std::optional<TomlValue> value = find(key);
  if (!value) reject("{}: this {} needs the key {}", where(), key_, base::quote(key));
  return *std::move(value);
}

void TomlValue::check_version() const {
  const std::optional<TomlValue> version = find("version");
  if (version && version->as_integer() != 1) {
    reject("{}: the file has version {}, and this aicf reads version 1", version->where(),
           version->as_integer());
  }
}

std::string toml_string(std::string_view text) {
  std::ostringstream out;
  const toml::value<std::string> value(text);
  out << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return out.str();
}

}  // namespace aicf::formats
