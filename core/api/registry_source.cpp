#include "core/api/registry_source.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "core/gate/trust.hpp"
#include "core/select/decomposed.hpp"
#include "formats/error.hpp"
#include "loader/copy.hpp"
#include "loader/discovery.hpp"
#include "platform/file.hpp"

namespace aicf::core {
namespace {

std::vector<std::string> absolute_paths(std::vector<std::string> paths) {
  for (std::string& path : paths) path = platform::absolute_path(path);
  return paths;
}

const loader::Plugin* find_plugin(const Registry& registry, std::string_view name) {
  const auto found = std::ranges::find(registry.plugins(), name, &loader::Plugin::name);
  return found != registry.plugins().end() ? found->get() : nullptr;
}

bool loses_a_plugin(const Registry& serving, const loader::LoadResult& loaded) {
  return std::ranges::any_of(serving.plugins(), [&](const auto& plugin) {
    return std::ranges::count(loaded.plugins, plugin->name(), &loader::Plugin::name) == 0;
  });
}

}  // namespace

RegistrySource::RegistrySource(const ContextOptions& options,
                               const loader::Environment& environment, std::string cache_folder,
                               const SelectionPolicy& policy, Log log)
    : parsed_manifest_(options.parsed_manifest),
      manifest_file_(options.manifest.empty() ? environment.manifest : options.manifest,
                     options.watch && !parsed_manifest_),
      options_{.files = absolute_paths(options.plugin_files),
               .folders = absolute_paths(environment.plugin_path),
               .linked_in = options.plugins,
               .cache_folder = std::move(cache_folder),
               .log = log,
               .live = options.live || options.watch},
      policy_(&policy),
      trust_(policy.trust),
      log_(std::move(log)) {}

loader::Manifest RegistrySource::read_manifest(bool again, bool unasked) {
  if (parsed_manifest_) return *parsed_manifest_;
  if (!again) return manifest_file_.read();
  if (!unasked) return manifest_file_.read_again();
  return manifest_file_.read_when_whole([this] { return trust_->is_cancelled(); });
}

std::shared_ptr<const Registry> RegistrySource::load(const Registry* serving, Vanished vanished) {
  loader::Manifest manifest = read_manifest(serving != nullptr, vanished == Vanished::kKeep);
  loader::LoadOptions options = options_;
  if (serving != nullptr) {
    options.live = true;  // the system would hand back the old code for a path that is open
    options.serving.assign(serving->plugins().begin(), serving->plugins().end());
  }
  Gate gate = trust_->gate_for_load(manifest, serving != nullptr);
  options.gate = &gate;
  loader::LoadResult loaded = loader::load_plugins(manifest, options);
  if (vanished == Vanished::kKeep) keep_vanished(*serving, manifest, loaded);
  if (serving != nullptr && loses_a_plugin(*serving, loaded)) require_folders(manifest);

  std::set<std::string> warnings;
  const auto log_if_new = [&](AicfLogLevel level, std::string_view text) {
    if (!last_warnings_.contains(*warnings.emplace(text).first)) log_(level, text);
  };
  auto registry = make_registry(std::move(manifest), std::move(loaded), *policy_,
                                Log(log_if_new, AICF_LOG_DEBUG), serving);
  last_warnings_ = std::move(warnings);
  if (serving == nullptr) {
    skipped_at_start_.assign(registry->skipped().begin(), registry->skipped().end());
  }
  return registry;
}

bool RegistrySource::would_find(const loader::Manifest& manifest, const std::string& path) const {
  const std::filesystem::path file = base::to_path(path);
  const auto holds_it = [&](const std::string& folder) {
    return base::to_path(folder) / file.filename() == file;
  };
  return (manifest.discover || loader::entry_named_like(manifest, path) != nullptr) &&
         (std::ranges::any_of(manifest.search_paths, holds_it) ||
          std::ranges::any_of(options_.folders, holds_it) ||
          (manifest.bundled && holds_it(loader::bundled_plugin_folder())));
}

// A linker deletes a library before it writes the next one, and writes none if it fails.
void RegistrySource::keep_vanished(const Registry& serving, const loader::Manifest& manifest,
                                   loader::LoadResult& loaded) const {
  for (const auto& old : serving.plugins()) {
    const std::string name(old->name());
    const std::string& path = old->found_at();
    const loader::PluginEntry* entry = manifest.find_plugin(name);
    const bool is_settled = (entry != nullptr && !entry->enabled) ||
                            std::ranges::count(loaded.skipped, path, &loader::Skipped::path) != 0 ||
                            std::ranges::any_of(loaded.plugins, [&](const auto& plugin) {
                              return plugin->name() == name || plugin->found_at() == path;
                            });
    if (is_settled || !would_find(manifest, path)) continue;
    loaded.plugins.insert(
        std::ranges::lower_bound(loaded.plugins, old->name(), {}, &loader::Plugin::name), old);
    loaded.warnings.push_back(fmt::format(
        "{} has gone, and the old build goes on serving; to remove it, disable {} or reload", path,
        name));
  }
}

// A misspelt or unmounted folder must not pass for one whose plugins were removed.
void RegistrySource::require_folders(const loader::Manifest& manifest) const {
  const loader::Discovery found = loader::discover(manifest, options_.files, options_.folders);
  for (const std::string& problem : found.warnings) {
    if (!last_warnings_.contains(problem)) formats::reject("{}", problem);
  }
}

ReloadReport RegistrySource::compare(const Registry& last, const Registry& next) const {
  ReloadReport report;
  for (const auto& plugin : next.plugins()) {
    const loader::Plugin* old = find_plugin(last, plugin->name());
    if (old == plugin.get()) continue;
    (old == nullptr ? report.added : report.replaced).emplace_back(plugin->name());
  }
  for (const auto& plugin : last.plugins()) {
    if (find_plugin(next, plugin->name()) == nullptr) report.removed.emplace_back(plugin->name());
  }
  for (const loader::Skipped& file : next.skipped()) {
    const auto is_same = [&](const loader::Skipped& other) {
      return other.path == file.path && other.reason == file.reason;
    };
    if (file.cause == loader::Skipped::Cause::kFailed &&
        std::ranges::none_of(skipped_at_start_, is_same)) {
      report.failed.push_back(file);
    }
  }
  return report;
}

// The search paths are listed afresh, so that only the libraries in them count.
std::vector<std::string> RegistrySource::paths(const Registry& serving) const {
  std::vector<std::string> paths = serving.manifest().tuning_caches;
  if (!parsed_manifest_) paths.push_back(manifest_file_.path());
  loader::Discovery found = loader::discover(serving.manifest(), options_.files, options_.folders);
  for (loader::Candidate& candidate : found.candidates) paths.push_back(std::move(candidate.path));
  for (const auto& plugin : serving.plugins()) {
    paths.insert(paths.end(), plugin->watched_files().begin(), plugin->watched_files().end());
    for (const auto& copy : plugin->library()->copied_dependencies()) {
      paths.push_back(copy->original());
    }
  }
  for (const loader::Skipped& file : serving.skipped()) {
    paths.insert(paths.end(), file.sources.begin(), file.sources.end());
  }
  return paths;
}

}  // namespace aicf::core
