// plugin_manifest.toml as a value. Every path in it is absolute.
#pragma once

#include <aicf/abi.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::loader {

constexpr uint64_t kMaxManifestBytes = 1 << 20;

/// [plugins.NAME]
struct PluginEntry {
  std::string name;
  std::string path{};  // empty: wherever discovery finds it. It may lack its prefix and suffix.
  bool enabled = true;
  bool required = false;
  std::string options_json = "{}";
  int line = 0;
  int enabled_line = 0;
};

/// [variants."GLOB"]
struct VariantRule {
  std::string pattern;
  std::optional<bool> enabled{};
  std::optional<int64_t> priority{};
  int line = 0;
  int enabled_line = 0;
  int priority_line = 0;
};

/// What the rules make of one variant. A line is 0 where no rule spoke.
struct VariantSettings {
  bool enabled = true;
  int64_t priority = 0;
  int enabled_line = 0;
  int priority_line = 0;
};

/// An inclusive range of one of an op's named sizes.
struct SizeRange {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

/// [[pin]]. A condition that is left out matches every problem.
struct Pin {
  std::string variant;  // an id
  std::string op{};
  AicfDtype dtype = AICF_DTYPE_NONE;  // of the first input
  std::vector<SizeRange> dims{};
  int line = 0;
};

/// Each level promises all that those before it do.
enum class Determinism { kOff, kBitwise, kBatchInvariant };

/// How far a new library is examined before it serves. Each level does all that those before it do.
enum class GateLevel { kOff, kLoad, kCheck };
constexpr std::array<std::string_view, 3> kGateLevelNames{"off", "load", "check"};

/// A default-constructed one is an empty file's.
struct Manifest {
  std::string path{};    // as it was given, for messages
  std::string folder{};  // absolute; empty if there is no file
  std::vector<std::string> search_paths{};
  bool discover = true;
  bool bundled = true;
  Determinism deterministic = Determinism::kOff;
  std::optional<GateLevel> gate{};           // empty: kCheck, of each variant when it is due
  double gate_timeout = 20;                  // seconds
  std::vector<std::string> tuning_caches{};  // read-only
  std::vector<PluginEntry> plugins{};        // these three in the file's order
  std::vector<VariantRule> variants{};
  std::vector<Pin> pins{};

  /// Null if the plugin is not listed.
  [[nodiscard]] const PluginEntry* find_plugin(std::string_view name) const;

  /// Each setting comes from the matching rule that gives it and has the most literal characters,
  /// and among those from the last.
  [[nodiscard]] VariantSettings settings_of(std::string_view variant_id) const;

  /// "plugin_manifest.toml:12"
  [[nodiscard]] std::string where(int line) const;
};

/// Both throw INVALID_ARGUMENT with the file, the line and, for a misspelt key, the nearest one.
Manifest read_manifest(const std::string& path);
Manifest parse_manifest(std::string_view text, const std::string& path);

/// The installed manifest, or an empty one if that was removed.
Manifest read_default_manifest();

}  // namespace aicf::loader
