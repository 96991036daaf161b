#include "core/model/registry.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>

#include "core/model/gpu_plugin.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/op_facts.hpp"
#include "formats/op_names.hpp"
#include "ops/builtin.hpp"

namespace aicf::core {
namespace {

using SharedPlugin = std::shared_ptr<const loader::Plugin>;

std::shared_ptr<const Op> op_for(const AicfOpDesc& descriptor, const SharedPlugin& plugin,
                                 const Registry* last) {
  auto op = last != nullptr ? last->find_op(descriptor.name) : nullptr;
  if (op != nullptr && &op->descriptor() == &descriptor) return op;
  return std::make_shared<Op>(descriptor, plugin);
}

std::string origin_of(const Op& op) {
  if (op.plugin() == nullptr) return "aicf itself";
  return fmt::format("{} ({})", op.plugin()->name(), op.plugin()->path());
}

std::string_view id_of(const std::shared_ptr<const LoadedVariant>& variant) {
  return variant->id();
}

}  // namespace

Registry::Registry(loader::Manifest manifest, loader::LoadResult loaded, const Log& log,
                   const Registry* last, const SharedPlugin& own)
    : manifest_(std::move(manifest)), skipped_(std::move(loaded.skipped)) {
  for (const std::string& warning : loaded.warnings) log.warn(warning);
  for (const AicfOpDesc* op : ops::builtin_ops()) add_op(op_for(*op, nullptr, last), log);
  for (SharedPlugin& given : loaded.plugins) {
    const bool is_kept = last != nullptr && std::ranges::count(last->plugins(), given) != 0;
    const SharedPlugin& plugin =
        plugins_.emplace_back(is_kept ? std::move(given) : outliving_its_work(std::move(given)));
    for (const loader::OpCopy& op : plugin->ops())
      add_op(op_for(op.descriptor(), plugin, last), log);
  }
  add_variants(own, log);
  for (const loader::Pin& pin : manifest_.pins) check_pin(pin, log);
}

void Registry::add_op(const std::shared_ptr<const Op>& op, const Log& log) {
  const auto [place, is_new] = ops_.try_emplace(op->name(), OpEntry{op});
  OpEntry& entry = place->second;
  // Of two that agree, one may lack a reference, as the op of an exported kernel does.
  const bool judges_more = formats::has_reference(op->descriptor()) &&
                           !formats::has_reference(entry.op->descriptor()) &&
                           op->extends(*entry.op);
  if (is_new || (entry.op->extends(*op) && !judges_more)) return;
  if (op->extends(*entry.op)) {
    entry.op = op;
    return;
  }
  entry.conflict = fmt::format("{} and {} define the op {} differently; disable one of them",
                               origin_of(*entry.op), origin_of(*op), op->name());
  log.warn(entry.conflict);
}

void Registry::add_variants(const SharedPlugin& own, const Log& log) {
  std::vector<SharedPlugin> plugins = plugins_;
  if (own != nullptr) plugins.push_back(own);
  for (const SharedPlugin& plugin : plugins) {
    for (const loader::VariantCopy& loaded : plugin->variants()) {
      variants_.push_back(
          std::make_shared<LoadedVariant>(plugin, loaded, manifest_.settings_of(loaded.id)));
    }
  }
  std::ranges::sort(variants_, {}, id_of);
  for (const auto& variant : variants_) {
    const std::string_view op = variant->descriptor().op;
    if (const auto found = ops_.find(op); found != ops_.end()) {
      found->second.variants.push_back(variant.get());
    } else if (log.wants(AICF_LOG_INFO)) {  // no warning: it may be for a later version of aicf
      log(AICF_LOG_INFO, fmt::format("{} is for the unknown op {}{}", variant->id(),
                                     base::quote(op), formats::op_suggestion(op, op_names())));
    }
  }
}

void Registry::check_pin(const loader::Pin& pin, const Log& log) const {
  const std::string where = manifest_.where(pin.line);
  const LoadedVariant* variant = find_variant(pin.variant);
  if (!pin.op.empty() && !ops_.contains(pin.op)) {
    return log.warn(fmt::format("{}: the pin names the unknown op {}{}", where, base::quote(pin.op),
                                formats::op_suggestion(pin.op, op_names())));
  }
  if (variant != nullptr && !pin.op.empty() && pin.op != variant->descriptor().op) {
    log.warn(fmt::format("{}: the pin is for {}, but {} computes {}", where, pin.op, variant->id(),
                         variant->descriptor().op));
  }
  const auto op = find_op(pin.op.empty() && variant != nullptr ? variant->descriptor().op : pin.op);
  if (op == nullptr) return;
  std::vector<std::string> sizes;
  for (const AicfSizeDesc* size : op->sizes()) sizes.emplace_back(size->name);
  for (const loader::SizeRange& range : pin.dims) {
    if (std::ranges::find(sizes, range.name) != sizes.end()) continue;
    formats::reject("{}: {} has no size {}{}", where, op->name(), base::quote(range.name),
                    base::suggestion(range.name, sizes));
  }
}

std::vector<std::string> Registry::op_names() const {
  std::vector<std::string> names;
  for (const auto& op : ops()) names.push_back(op->name());
  return names;
}

std::vector<std::shared_ptr<const Op>> Registry::ops() const {
  std::vector<std::shared_ptr<const Op>> usable;
  for (const auto& [name, entry] : ops_) {
    if (entry.conflict.empty()) usable.push_back(entry.op);
  }
  return usable;
}

std::shared_ptr<const Op> Registry::find_op(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() && found->second.conflict.empty() ? found->second.op : nullptr;
}

const std::shared_ptr<const Op>& Registry::op(std::string_view name) const {
  const auto found = ops_.find(name);
  if (found == ops_.end()) {
    formats::reject("unknown op {}{}", base::quote(name), formats::op_suggestion(name, op_names()));
  }
  if (!found->second.conflict.empty()) formats::reject("{}", found->second.conflict);
  return found->second.op;
}

std::span<const LoadedVariant* const> Registry::variants_of(const Op& op) const {
  const auto found = ops_.find(op.name());
  if (found == ops_.end()) return {};
  return found->second.variants;
}

const LoadedVariant* Registry::find_variant(std::string_view id) const {
  const auto found = std::ranges::lower_bound(variants_, id, {}, id_of);
  return found != variants_.end() && (*found)->id() == id ? found->get() : nullptr;
}

const LoadedVariant& Registry::variant(std::string_view id) const {
  if (const LoadedVariant* found = find_variant(id)) return *found;
  for (const SharedPlugin& plugin : plugins_) {
    const auto found =
        std::ranges::find(plugin->quarantined(), id, &loader::QuarantinedVariant::id);
    if (found != plugin->quarantined().end()) {
      throw base::Error(AICF_NOT_IMPLEMENTED,
                        fmt::format("{} is quarantined: {}", id, found->reason));
    }
  }
  for (const loader::Skipped& file : skipped_) {
    if (file.cause != loader::Skipped::Cause::kShadowed && !file.old_build_serves &&
        id.starts_with(file.plugin + "/")) {
      throw base::Error(AICF_NOT_IMPLEMENTED, fmt::format("{} is not loaded: {}", id, file.reason));
    }
  }
  std::vector<std::string> ids;
  ids.reserve(variants_.size());
  for (const auto& variant : variants_) ids.push_back(variant->id());
  formats::reject("unknown variant {}{}", base::quote(id), base::suggestion(id, ids));
}

Problem Registry::problem(const formats::ProblemSpec& spec, const Device& device) const {
  const std::shared_ptr<const Op>& found = op(spec.op);
  return {found, formats::bind(spec, found->descriptor()), device};
}

}  // namespace aicf::core
