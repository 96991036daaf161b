#include "loader/unknown_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "formats/names.hpp"

namespace aicf::loader {
namespace {

using base::quote;
using base::suggestion;
using formats::glob_matches;

std::vector<std::string> variant_ids(const LoadResult& loaded) {
  std::vector<std::string> ids;
  for (const auto& plugin : loaded.plugins) {
    for (const VariantCopy& variant : plugin->variants()) ids.push_back(variant.id);
    for (const QuarantinedVariant& variant : plugin->quarantined()) ids.push_back(variant.id);
  }
  return ids;
}

bool may_name_skipped_plugin(std::string_view pattern, const LoadResult& loaded) {
  const std::string_view plugin = pattern.substr(0, pattern.find('/'));
  return std::ranges::any_of(loaded.skipped, [&](const Skipped& skipped) {
    return skipped.cause != Skipped::Cause::kShadowed && glob_matches(plugin, skipped.plugin);
  });
}

/// What a pattern that matches nothing may have meant: a variant, or all those of a plugin.
std::vector<std::string> likely_patterns(const LoadResult& loaded) {
  std::vector<std::string> patterns = variant_ids(loaded);
  for (const auto& plugin : loaded.plugins) patterns.push_back(fmt::format("{}/*", plugin->name()));
  return patterns;
}

}  // namespace

std::vector<std::string> plugin_names(const LoadResult& loaded, const Discovery& found) {
  std::set<std::string> names(found.unlisted.begin(), found.unlisted.end());
  for (const auto& plugin : loaded.plugins) names.emplace(plugin->name());
  for (const Skipped& skipped : loaded.skipped) names.insert(skipped.plugin);
  return {names.begin(), names.end()};
}

std::vector<std::string> unknown_names(const Manifest& manifest, const LoadResult& loaded,
                                       const Discovery& found) {
  const std::vector<std::string> names = plugin_names(loaded, found);
  const std::vector<std::string> ids = variant_ids(loaded);
  std::vector<std::string> warnings;
  for (const PluginEntry& entry : manifest.plugins) {
    if (!entry.path.empty() || std::ranges::count(names, entry.name) != 0) continue;
    warnings.push_back(fmt::format("{}: there is no plugin {}{}", manifest.where(entry.line),
                                   quote(entry.name), suggestion(entry.name, names)));
  }
  for (const VariantRule& rule : manifest.variants) {
    const auto matches = [&](const std::string& id) { return glob_matches(rule.pattern, id); };
    if (std::ranges::any_of(ids, matches) || may_name_skipped_plugin(rule.pattern, loaded))
      continue;
    warnings.push_back(fmt::format("{}: no variant matches {}{}", manifest.where(rule.line),
                                   quote(rule.pattern),
                                   suggestion(rule.pattern, likely_patterns(loaded))));
  }
  for (const Pin& pin : manifest.pins) {
    if (std::ranges::count(ids, pin.variant) != 0 || may_name_skipped_plugin(pin.variant, loaded)) {
      continue;
    }
    warnings.push_back(fmt::format("{}: there is no variant {}{}", manifest.where(pin.line),
                                   quote(pin.variant), suggestion(pin.variant, ids)));
  }
  return warnings;
}

}  // namespace aicf::loader
