#include "core/gate/gate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/device.hpp"
#include "core/gate/examiner.hpp"
#include "formats/error.hpp"
#include "formats/file.hpp"
#include "formats/path.hpp"
#include "formats/text.hpp"
#include "loader/file_state.hpp"
#include "loader/locations.hpp"

namespace aicf::core {
namespace {

using formats::to_path;
using loader::GateLevel;
using Outcome = GateVerdict::Outcome;

/// The number rises whenever the checker's cases or rules change within a version.
constexpr const char* kChecker = AICF_VERSION "/1";
/// Their ids must fit on a command line.
constexpr size_t kVariantsPerChild = 64;

/// What the loader will give the plugin of that name in this file; empty if it will not start it.
std::string options_for(std::string_view name, const loader::Candidate& candidate,
                        const loader::Manifest& manifest) {
  const loader::PluginEntry* entry =
      candidate.entry != nullptr ? candidate.entry : manifest.find_plugin(name);
  if (entry == nullptr) return "{}";
  return entry->enabled || candidate.named_by_caller ? entry->options_json : "";
}

/// The name of one GPU of each model.
std::map<std::string, std::string> gpus_by_model() {
  std::map<std::string, std::string> gpus;
  for (int index = 0; index < Device::gpu_count(); ++index) {
    const Device& gpu = Device::of({AICF_DEVICE_CUDA, index});
    gpus.emplace(gpu.model(), gpu.name());
  }
  return gpus;
}

/// One for each variant and each kind of device here that could run it, sorted by that.
std::vector<GateVerdict> keys_of(const loader::Plugin& plugin, uint64_t content_hash) {
  std::vector<GateVerdict> keys;
  for (const loader::Variant& variant : plugin.variants()) {
    GateVerdict key{.content_hash = content_hash,
                    .checker = kChecker,
                    .level = GateLevel::kCheck,
                    .name = variant.id,
                    .options_hash = loader::hash_bytes(plugin.options_json()),
                    .fingerprint = variant.descriptor.fingerprint};
    if (variant.descriptor.device_kind == AICF_DEVICE_CPU) {
      keys.push_back(std::move(key));
      continue;
    }
    for (const auto& [model, name] : gpus_by_model()) keys.emplace_back(key).gpu = model;
  }
  std::ranges::stable_sort(keys, {}, &GateVerdict::gpu);
  return keys;
}

const GateVerdict* find_like(const GateVerdict& key, std::span<const GateVerdict> verdicts) {
  const auto found = std::ranges::find_if(verdicts, [&](const GateVerdict& verdict) {
    return verdict.name == key.name && verdict.options_hash == key.options_hash &&
           verdict.fingerprint == key.fingerprint && verdict.gpu == key.gpu;
  });
  return found != verdicts.end() ? &*found : nullptr;
}

bool may_serve(const GateVerdict& verdict) {
  return verdict.outcome == Outcome::kPassed || verdict.outcome == Outcome::kNoReference;
}

std::string why_kept_out(const GateVerdict& verdict) {
  if (verdict.outcome == Outcome::kUndecided) {
    return "the gate could not decide, and will try again at the next load: " + verdict.reason;
  }
  if (verdict.level == GateLevel::kLoad) return "in a child process, " + verdict.reason;
  const bool failed = verdict.outcome == Outcome::kFailed;
  return fmt::format("{} {}: {}", verdict.name,
                     failed ? "failed the quick check" : "could not be checked", verdict.reason);
}

/// A library is trusted or not as a whole. But a plugin that is built from files at run time holds
/// the work of many hands, and loses just the variant, unless an earlier version of that can serve.
bool sinks_plugin(const GateVerdict& verdict, const loader::Plugin& plugin,
                  const loader::Plugin* serving, const loader::Manifest& manifest) {
  if (may_serve(verdict)) return false;
  if (verdict.outcome == Outcome::kUndecided) return true;
  if (!manifest.settings_of(verdict.name).enabled) return false;
  if (plugin.watched_files().empty()) return verdict.outcome == Outcome::kFailed;
  return serving != nullptr &&
         std::ranges::any_of(serving->variants(), [&](const loader::Variant& old) {
           if (old.id == verdict.name) return old.descriptor.fingerprint != verdict.fingerprint;
           // One variant NAME stands in for a family NAME.* whose description has a mistake.
           return old.id.starts_with(verdict.name + ".") &&
                  std::ranges::count(plugin.variants(), old.id, &loader::Variant::id) == 0;
         });
}

}  // namespace

Gate::Gate(const loader::Manifest& manifest, Settings settings)
    : manifest_(&manifest),
      settings_(std::move(settings)),
      store_(settings_.cache_folder, manifest.tuning_caches, settings_.log) {}

GateRequest Gate::request_for(const loader::LibraryFile& file) const {
  const std::filesystem::path manifest =
      to_path(manifest_->folder) / to_path(manifest_->path).filename();
  return {.timeout = manifest_->gate_timeout,
          .file = file.file_to_open(),
          .plugin_folder = formats::to_utf8(to_path(file.path()).parent_path()),
          .manifest_folder = manifest_->folder,
          .cache_folder = settings_.cache_folder,
          .manifest = manifest_->folder.empty() ? "" : formats::to_utf8(manifest),
          .other_files = settings_.plugin_files};
}

uint64_t Gate::hash_of(const loader::LibraryFile& file) {
  return file.is_copy() ? file.content_hash() : store_.hash_of(file.path());
}

std::vector<GateVerdict> Gate::remembered(uint64_t content_hash, GateLevel level) {
  std::vector<GateVerdict> verdicts = store_.about(content_hash);
  std::erase_if(verdicts, [&](const GateVerdict& verdict) {
    return verdict.checker != kChecker || verdict.level != level ||
           (verdict.hung_for > 0 && verdict.hung_for < manifest_->gate_timeout);
  });
  return verdicts;
}

void Gate::remember(const loader::LibraryFile& file, std::span<const GateVerdict> verdicts) {
  // Unless it is a copy, the child may have opened other bytes than were hashed.
  if (!verdicts.empty() && verdicts[0].content_hash == file.content_hash()) {
    store_.remember(verdicts);
  }
}

void Gate::admit_library(const loader::LibraryFile& file, const loader::Candidate& candidate) {
  if (settings_.level == GateLevel::kOff) return;
  if (file.is_bundled() &&
      options_for(loader::library_stem(file.path()), candidate, *manifest_) == "{}") {
    return;
  }
  const GateVerdict verdict = verdict_on_library(file, candidate);
  // An `init` that declines does no harm, and here it can log its reasons.
  if (verdict.outcome == Outcome::kPassed || verdict.outcome == Outcome::kDeclined) return;
  if (verdict.outcome == Outcome::kRefused) formats::reject("{}", verdict.reason);
  std::vector<std::string> sources;
  sources.reserve(verdict.sources.size());
  for (const GateSource& source : verdict.sources) {
    sources.push_back(formats::absolute_path(source.path, manifest_->folder));
  }
  throw loader::Quarantine(why_kept_out(verdict), verdict.name, std::move(sources));
}

GateVerdict Gate::verdict_on_library(const loader::LibraryFile& file,
                                     const loader::Candidate& candidate) {
  const auto is_unchanged = [&](const GateSource& source) {
    return source.hash ==
           loader::hash_contents(formats::absolute_path(source.path, manifest_->folder));
  };
  const auto options_hash = [&](const GateVerdict& verdict) {
    return loader::hash_bytes(options_for(verdict.name, candidate, *manifest_));
  };
  const uint64_t content_hash = hash_of(file);
  for (GateVerdict& verdict : remembered(content_hash, GateLevel::kLoad)) {
    if (verdict.options_hash == options_hash(verdict) &&
        std::ranges::all_of(verdict.sources, is_unchanged) &&
        (verdict.gpu.empty() || verdict.gpu == first_gpu_model())) {
      return std::move(verdict);
    }
  }

  GateRequest request = request_for(file);
  request.level = GateLevel::kLoad;
  // Which table applies depends on the plugin's own name, which only the child will learn.
  if (candidate.entry != nullptr) request.options.emplace_back("*", candidate.entry->options_json);
  for (const loader::PluginEntry& entry : manifest_->plugins) {
    std::string options = options_for(entry.name, candidate, *manifest_);
    if (options != request.options_of(entry.name)) {
      request.options.emplace_back(entry.name, std::move(options));
    }
  }
  settings_.log(AICF_LOG_INFO, "gate: opening " + file.path() + " in a child process");
  GateVerdict verdict = Examiner(request, settings_.cancelled).open_library();
  verdict.content_hash = content_hash;
  verdict.checker = kChecker;
  verdict.options_hash = options_hash(verdict);
  if (verdict.outcome == Outcome::kFailed) verdict.gpu = first_gpu_model();
  remember(file, {&verdict, 1});
  return verdict;
}

void Gate::admit_instance(const loader::LibraryFile& file, loader::Plugin& plugin,
                          const loader::Plugin* serving) {
  if (settings_.level != GateLevel::kCheck) return;
  if (plugin.watched_files().empty() && file.is_bundled()) return;
  const auto settles = [&](const GateVerdict& verdict) {
    return sinks_plugin(verdict, plugin, serving, *manifest_);
  };
  std::vector<GateVerdict> verdicts;
  const auto take = [&](const GateVerdict& verdict) {
    if (settles(verdict)) {
      throw loader::Quarantine(why_kept_out(verdict), std::string(plugin.name()),
                               {plugin.watched_files().begin(), plugin.watched_files().end()});
    }
    verdicts.push_back(verdict);
  };

  const uint64_t hash = plugin.library()->changed_on_disk() ? plugin.content_hash() : hash_of(file);
  const std::vector<GateVerdict> known = remembered(hash, GateLevel::kCheck);
  std::vector<GateVerdict> unknown;
  for (GateVerdict& key : keys_of(plugin, hash)) {
    const GateVerdict* verdict = find_like(key, known);
    verdict != nullptr ? take(*verdict) : unknown.push_back(std::move(key));
  }
  for (std::span rest = unknown; !rest.empty();) {
    const size_t alike = std::ranges::count(rest, rest[0].gpu, &GateVerdict::gpu);
    const std::span batch = rest.first(std::min(alike, kVariantsPerChild));
    std::ranges::for_each(check(file, plugin, batch, settles), take);
    rest = rest.subspan(batch.size());
  }

  for (const GateVerdict& verdict : verdicts) {
    if (!may_serve(verdict)) plugin.quarantine({verdict.name, why_kept_out(verdict)});
    if (verdict.outcome == Outcome::kNoReference) {
      settings_.log.warn(verdict.name + " serves unchecked: " + verdict.reason);
    }
  }
}

std::vector<GateVerdict> Gate::check(const loader::LibraryFile& file, const loader::Plugin& plugin,
                                     std::span<const GateVerdict> keys,
                                     const std::function<bool(const GateVerdict&)>& settles) {
  GateRequest request = request_for(file);
  request.level = GateLevel::kCheck;
  if (!keys[0].gpu.empty()) request.device = gpus_by_model().at(keys[0].gpu);
  request.options = {{"*", plugin.options_json()}};
  for (const GateVerdict& key : keys) request.variants.push_back(key.name);
  settings_.log(AICF_LOG_INFO, "gate: checking " + formats::join(request.variants, ", "));

  std::vector<GateVerdict> verdicts;
  for (const GateVerdict& found : Examiner(request, settings_.cancelled).check_variants(settles)) {
    const auto key = std::ranges::find(keys, found.name, &GateVerdict::name);
    GateVerdict& verdict = verdicts.emplace_back(key != keys.end() ? *key : keys[0]);
    verdict.outcome = found.outcome;
    verdict.reason = found.reason;
    verdict.hung_for = found.hung_for;
    if (found.outcome != Outcome::kUndecided && found.fingerprint != verdict.fingerprint) {
      verdict.outcome = Outcome::kUndecided;
      verdict.reason = "the fingerprint of " + verdict.name + " changed while it was checked";
    }
  }
  remember(file, verdicts);
  return verdicts;
}

std::vector<loader::QuarantinedVariant> Gate::objections_to(const loader::Plugin& plugin) {
  std::vector<loader::QuarantinedVariant> objections;
  const std::vector<GateVerdict> known = remembered(plugin.content_hash(), GateLevel::kCheck);
  if (known.empty()) return objections;
  for (const GateVerdict& key : keys_of(plugin, plugin.content_hash())) {
    const GateVerdict* verdict = find_like(key, known);
    if (verdict != nullptr && !may_serve(*verdict)) {
      objections.push_back({key.name, why_kept_out(*verdict)});
    }
  }
  return objections;
}

}  // namespace aicf::core
