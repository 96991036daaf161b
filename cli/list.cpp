#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"

namespace aicf::cli {
namespace {

using Variants = std::vector<const core::LoadedVariant*>;

Variants variants_in(const loader::Plugin& plugin, const core::Registry& registry) {
  Variants variants;
  for (const auto& variant : registry.variants()) {
    if (&variant->plugin() == &plugin) variants.push_back(variant.get());
  }
  return variants;
}

bool needs_gpu(const core::LoadedVariant* variant) {
  return variant->descriptor().device_kind == AICF_DEVICE_CUDA;
}

/// Empty if any of the variants can run here.
std::string why_unavailable(const Variants& variants) {
  const bool gpu_only = !variants.empty() && std::ranges::all_of(variants, needs_gpu);
  return gpu_only ? variants.front()->unavailable_reason() : "";
}

std::string remarks_on(const core::LoadedVariant& variant, const loader::Manifest& manifest) {
  const loader::VariantSettings& settings = variant.settings();
  if (!settings.enabled) return "disabled at " + manifest.where(settings.enabled_line);
  if (!why_unavailable({&variant}).empty()) return "unavailable";
  if (settings.priority == 0) return {};
  return fmt::format("priority {} at {}", settings.priority,
                     manifest.where(settings.priority_line));
}

Json to_json(const core::LoadedVariant& variant) {
  return {{"id", variant.id()},
          {"op", variant.descriptor().op},
          {"enabled", variant.settings().enabled},
          {"device", needs_gpu(&variant) ? "cuda" : "cpu"},
          {"available", why_unavailable({&variant}).empty()},
          {"priority", variant.settings().priority},
          {"deterministic", variant.has_flag(AICF_VARIANT_DETERMINISTIC)},
          {"batch_invariant", variant.has_flag(AICF_VARIANT_BATCH_INVARIANT)},
          {"in_place", variant.has_flag(AICF_VARIANT_IN_PLACE)}};
}

std::vector<loader::QuarantinedVariant> kept_out_of(const loader::Plugin& plugin,
                                                    const core::Context& context) {
  std::vector kept_out(plugin.quarantined().begin(), plugin.quarantined().end());
  const auto registry = context.registry();
  for (const core::LoadedVariant* variant : variants_in(plugin, *registry)) {
    const std::string bar = bar_on(*variant, context);
    if (!bar.empty()) kept_out.push_back({variant->id(), variant->id() + " " + bar});
  }
  return kept_out;
}

Json to_json(const core::Registry& registry, const core::Context& context) {
  Json json{{"plugins", Json::array()}, {"skipped", Json::array()}, {"ops", Json::array()}};
  for (const auto& plugin : registry.plugins()) {
    const Variants variants = variants_in(*plugin, registry);
    const std::string reason = why_unavailable(variants);
    Json entry{{"name", plugin->name()},    {"description", plugin->description()},
               {"path", plugin->path()},    {"available", reason.empty()},
               {"reason", or_null(reason)}, {"variants", Json::array()}};
    for (const core::LoadedVariant* variant : variants)
      entry["variants"].push_back(to_json(*variant));
    entry["quarantined"] = Json::array();
    for (const auto& [id, why] : kept_out_of(*plugin, context)) {
      entry["quarantined"].push_back({{"id", id}, {"reason", why}, {"live_only", false}});
    }
    json["plugins"].push_back(std::move(entry));
  }
  for (const loader::Skipped& skipped : registry.skipped()) {
    json["skipped"].push_back({{"path", skipped.path},
                               {"reason", skipped.reason},
                               {"plugin", or_null(skipped.plugin)},
                               {"quarantined", skipped.quarantined}});
  }
  for (const auto& op : registry.ops()) json["ops"].push_back(op->name());
  return json;
}

void print(const core::Registry& registry, const core::Context& context) {
  for (const auto& plugin : registry.plugins()) {
    const Variants variants = variants_in(*plugin, registry);
    print_line(fmt::format("{}{}{}", plugin->name(), plugin->description().empty() ? "" : ": ",
                           plugin->description()));
    print_line("  " + plugin->path());
    if (const std::string reason = why_unavailable(variants); !reason.empty()) {
      print_line("  unavailable: " + reason);
    }
    for (const std::string& sentence : plugin->left_out()) print_line("  " + sentence);
    for (const auto& variant : kept_out_of(*plugin, context)) {
      print_line("  quarantined: " + variant.reason);
    }
    Table table("llll", "  ");
    std::string remarks_on_default;  // the other tactics follow it, and get a row if they differ
    for (const core::LoadedVariant* variant : variants) {
      const std::string remarks = remarks_on(*variant, registry.manifest());
      if (variant->tactic() == 0) remarks_on_default = remarks;
      if (variant->tactic() != 0 && remarks == remarks_on_default) continue;
      const uint32_t tactics = variant->tactic() == 0 ? variant->descriptor().num_tactics : 1;
      table.add({variant->id() + (tactics > 1 ? fmt::format(" ({} tactics)", tactics) : ""),
                 variant->descriptor().op, needs_gpu(variant) ? "cuda" : "cpu", remarks});
    }
    table.print();
    print_line();
  }
  for (const loader::Skipped& skipped : registry.skipped()) {
    print_line(fmt::format("skipped {}: {}", skipped.path, skipped.reason));
  }
  print_line(fmt::format("{} with {}", counted(registry.plugins().size(), "plugin"),
                         counted(registry.variants().size(), "variant")));
}

class ListCommand : public Command {
 public:
  Usage usage() override {
    return {"list",
            "Show the plugins and variants, and why any was skipped or quarantined",
            {},
            R"(Examples:
  aicf list
  aicf list --plugin out/my_gemm.so --json)"};
  }

  Status run(const CommonOptions& common) override {
    if (!common.device.empty()) core::Device::parse(common.device);
    const core::Context context(context_options(common));
    const auto registry = context.registry();
    common.json ? print_json(to_json(*registry, context)) : print(*registry, context);
    return AICF_OK;
  }
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<ListCommand>(); }

}  // namespace aicf::cli
