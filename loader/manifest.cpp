#include "loader/manifest.hpp"

#include <algorithm>

#include "formats/names.hpp"

namespace aicf::loader {
namespace {

/// The rule that decides one setting of a variant, or null.
template <class Value>
const VariantRule* deciding_rule(const Manifest& manifest, std::string_view variant_id,
                                 std::optional<Value> VariantRule::* setting) {
  const VariantRule* best = nullptr;
  for (const VariantRule& rule : manifest.variants) {
    if (!(rule.*setting) || !formats::id_matches(rule.pattern, variant_id)) continue;
    if (best == nullptr ||
        formats::literal_count(rule.pattern) >= formats::literal_count(best->pattern)) {
      best = &rule;
    }
  }
  return best;
}

}  // namespace

const PluginEntry* Manifest::find_plugin(std::string_view name) const {
  const auto entry = std::ranges::find(plugins, name, &PluginEntry::name);
  return entry == plugins.end() ? nullptr : &*entry;
}

VariantSettings Manifest::settings_of(std::string_view variant_id) const {
  VariantSettings settings;
  if (const VariantRule* rule = deciding_rule(*this, variant_id, &VariantRule::enabled)) {
    settings.enabled = *rule->enabled;
    settings.enabled_line = rule->enabled_line;
  }
  if (const VariantRule* rule = deciding_rule(*this, variant_id, &VariantRule::priority)) {
    settings.priority = *rule->priority;
    settings.priority_line = rule->priority_line;
  }
  return settings;
}

std::string Manifest::where(int line) const { return path + ":" + std::to_string(line); }

}  // namespace aicf::loader
