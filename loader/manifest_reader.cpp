// From TOML to a Manifest.
#include <aicf/base/dtype_spelling.hpp>
#include <algorithm>
#include <cmath>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/text.hpp"
#include "formats/toml_reader.hpp"
#include "loader/library.hpp"
#include "loader/locations.hpp"
#include "loader/manifest.hpp"
#include "platform/file.hpp"

namespace aicf::loader {
namespace {

using base::quote;
using formats::reject;
using formats::TomlValue;

std::string read_path(const TomlValue& value, const std::string& folder) {
  const std::string path = value.as_string();
  return formats::within(value.where(), [&] { return platform::absolute_path(path, folder); });
}

std::vector<std::string> read_paths(const TomlValue& array, const std::string& folder) {
  std::vector<std::string> paths;
  for (const TomlValue& value : array.as_array()) paths.push_back(read_path(value, folder));
  return paths;
}

Determinism read_determinism(const TomlValue& value) {
  if (value.is_string() && value.as_string() == "batch_invariant") {
    return Determinism::kBatchInvariant;
  }
  if (!value.is_bool()) value.reject_type(R"(false, true or "batch_invariant")");
  return value.as_bool() ? Determinism::kBitwise : Determinism::kOff;
}

GateLevel read_gate(const TomlValue& value) {
  constexpr const char* kExpected = R"("off", "load" or "check")";
  if (!value.is_string()) value.reject_type(kExpected);
  const auto found = std::ranges::find(kGateLevelNames, value.as_string());
  if (found == kGateLevelNames.end()) {
    reject("{}: 'gate' must be {}, not {}", value.where(), kExpected, quote(value.as_string()));
  }
  return static_cast<GateLevel>(found - kGateLevelNames.begin());
}

double read_seconds(const TomlValue& value) {
  if (!value.is_integer() && !value.is_real()) value.reject_type("a number of seconds");
  const double seconds =
      value.is_real() ? value.as_real() : static_cast<double>(value.as_integer());
  if (!(seconds > 0) || !std::isfinite(seconds)) {
    reject("{}: {} must be a finite number above 0", value.where(), quote(value.key()));
  }
  return seconds;
}

PluginEntry read_plugin(const TomlValue& table, const std::string& folder) {
  table.allow_keys({"path", "enabled", "required", "options"});
  PluginEntry entry{.name = table.key(), .line = table.line()};
  if (const auto path = table.find("path")) entry.path = read_path(*path, folder);
  if (const auto required = table.find("required")) entry.required = required->as_bool();
  if (const auto options = table.find("options")) entry.options_json = options->as_json();
  if (const auto enabled = table.find("enabled")) {
    entry.enabled = enabled->as_bool();
    entry.enabled_line = enabled->line();
  }
  return entry;
}

VariantRule read_rule(const TomlValue& table) {
  table.allow_keys({"enabled", "priority"});
  VariantRule rule{.pattern = table.key(), .line = table.line()};
  if (const auto enabled = table.find("enabled")) {
    rule.enabled = enabled->as_bool();
    rule.enabled_line = enabled->line();
  }
  if (const auto priority = table.find("priority")) {
    rule.priority = priority->as_integer();
    rule.priority_line = priority->line();
  }
  return rule;
}

SizeRange read_range(const TomlValue& value) {
  if (!value.is_integer() && !value.is_array()) value.reject_type("an integer or [least, most]");
  const std::vector<TomlValue> ends =
      value.is_array() ? value.as_array() : std::vector{value, value};
  if (ends.size() != 2) {
    reject("{}: {} must be [least, most], but it has {} elements", value.where(),
           quote(value.key()), ends.size());
  }
  SizeRange range{.name = value.key(), .min = ends[0].as_integer(), .max = ends[1].as_integer()};
  if (range.min > range.max || range.max < 0) {
    reject("{}: no size is in the range [{}, {}] of {}", value.where(), range.min, range.max,
           quote(range.name));
  }
  return range;
}

Pin read_pin(const TomlValue& table) {
  table.allow_keys({"op", "dtype", "dims", "variant"});
  Pin pin{.variant = table.require("variant").as_string(), .line = table.line()};
  if (const auto op = table.find("op")) pin.op = op->as_string();
  if (const auto dtype = table.find("dtype")) {
    const std::string name = dtype->as_string();
    pin.dtype = formats::within(dtype->where(), [&] { return base::parse_dtype(name); });
  }
  if (const auto dims = table.find("dims")) {
    for (const TomlValue& range : dims->as_table()) pin.dims.push_back(read_range(range));
  }
  return pin;
}

}  // namespace

Manifest parse_manifest(std::string_view text, const std::string& path) {
  const TomlValue top = TomlValue::parse(text, path);
  top.check_version();
  top.allow_keys({"version", "search_paths", "discover", "bundled", "deterministic", "gate",
                  "gate_timeout", "tuning_caches", "plugins", "variants", "pin"});

  const std::string folder = platform::folder_of(path);
  Manifest manifest{.path = path, .folder = folder};
  if (const auto paths = top.find("search_paths"))
    manifest.search_paths = read_paths(*paths, folder);
  if (const auto paths = top.find("tuning_caches")) {
    manifest.tuning_caches = read_paths(*paths, folder);
  }
  if (const auto discover = top.find("discover")) manifest.discover = discover->as_bool();
  if (const auto bundled = top.find("bundled")) manifest.bundled = bundled->as_bool();
  if (const auto level = top.find("deterministic"))
    manifest.deterministic = read_determinism(*level);
  if (const auto level = top.find("gate")) manifest.gate = read_gate(*level);
  if (const auto limit = top.find("gate_timeout")) manifest.gate_timeout = read_seconds(*limit);
  if (const auto plugins = top.find("plugins")) {
    for (const TomlValue& table : plugins->as_table()) {
      manifest.plugins.push_back(read_plugin(table, folder));
    }
  }
  if (const auto rules = top.find("variants")) {
    for (const TomlValue& table : rules->as_table()) manifest.variants.push_back(read_rule(table));
  }
  if (const auto pins = top.find("pin")) {
    for (const TomlValue& table : pins->as_array()) manifest.pins.push_back(read_pin(table));
  }
  return manifest;
}

Manifest read_manifest(const std::string& path) {
  return parse_manifest(platform::read_file(path, kMaxManifestBytes), path);
}

Manifest read_default_manifest() {
  const std::string path = default_manifest_path();
  return FileStamp::of(path) == FileStamp{} ? Manifest{} : read_manifest(path);
}

}  // namespace aicf::loader
