#include "loader/loader.hpp"

#include <algorithm>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "loader/discovery.hpp"
#include "loader/unknown_names.hpp"

namespace aicf::loader {
namespace {

using formats::quote;
using formats::reject;
using Cause = Skipped::Cause;

/// Takes one library after another through: open, admit, start.
class Loading {
 public:
  Loading(const Manifest& manifest, const LoadOptions& options, const Discovery& found)
      : manifest_(manifest), options_(options), found_(found) {
    result_.warnings = found.warnings;
  }

  void load_linked_in(const AicfPlugin* descriptor) {
    formats::within("cannot load a linked-in plugin", [&] {
      const std::shared_ptr<const Library> library = Library::linked_in(descriptor);
      admit(library, {.path = library->path()});
    });
  }

  void load_file(const Candidate& candidate) {
    // Going by the file's name where possible, a plugin that is disabled runs no code at all.
    const PluginEntry* entry =
        candidate.entry != nullptr ? candidate.entry : entry_named_like(manifest_, candidate.path);
    std::string name = entry != nullptr ? entry->name : library_stem(candidate.path);
    if (skip_if_disabled(candidate, entry)) return;
    try {
      const std::shared_ptr<const Library> library = Library::open(candidate.path);
      if (candidate.entry == nullptr) name = library->descriptor().name;
      admit(library, candidate);
    } catch (const sdk::Error& error) {
      if (candidate.named_by_caller) reject("cannot load {}: {}", candidate.path, error.what());
      skip({candidate.path, error.what(), name, Cause::kFailed});
      if (candidate.entry != nullptr) fail_if_required(*candidate.entry);
    }
  }

  LoadResult finish() {
    for (const PluginEntry& entry : manifest_.plugins) {
      if (entry.path.empty() && find_loaded(entry.name) == nullptr) fail_if_required(entry);
    }
    std::ranges::sort(result_.plugins, {}, &Plugin::name);
    for (std::string& text : unknown_names(manifest_, result_, found_)) warn(std::move(text));
    return std::move(result_);
  }

 private:
  void admit(const std::shared_ptr<const Library>& library, const Candidate& candidate) {
    const std::string name = library->descriptor().name;
    const PluginEntry* entry =
        candidate.entry != nullptr ? candidate.entry : manifest_.find_plugin(name);
    if (skip_if_disabled(candidate, entry)) return;
    if (const Plugin* earlier = find_loaded(name)) {
      // One library by another path, such as a hard link.
      if (&earlier->library()->original_descriptor() == &library->original_descriptor()) return;
      std::string reason =
          fmt::format("the plugin {} is already loaded from {}", quote(name), earlier->path());
      if (candidate.named_by_caller || library->is_linked_in()) reject("{}", reason);
      return skip({candidate.path, std::move(reason), name, Cause::kShadowed});
    }
    start(library, entry);
  }

  void start(const std::shared_ptr<const Library>& library, const PluginEntry* entry) {
    const auto plugin = std::make_shared<const Plugin>(
        library, HostSettings{.options_json = entry != nullptr ? entry->options_json : "{}",
                              .manifest_folder = manifest_.folder,
                              .cache_folder = options_.cache_folder,
                              .log = options_.log});
    result_.plugins.push_back(plugin);
    for (const std::string& note : plugin->left_out()) {
      warn(fmt::format("left out of {}: {}", plugin->path(), note));
    }
    if (entry != nullptr && entry->name != plugin->name()) {
      warn(fmt::format("{}: the plugin in {} is named {}, not {}", manifest_.where(entry->line),
                       plugin->path(), quote(plugin->name()), quote(entry->name)));
    }
    if (!library->is_linked_in() && library->changed_on_disk()) {
      warn(fmt::format("{} has changed, but its old build serves while this process still uses it",
                       plugin->path()));
    }
  }

  bool skip_if_disabled(const Candidate& candidate, const PluginEntry* entry) {
    if (entry == nullptr || entry->enabled || candidate.named_by_caller) return false;
    skip({candidate.path, "disabled at " + manifest_.where(entry->enabled_line), entry->name,
          Cause::kDisabled});
    return true;
  }

  void skip(Skipped skipped) {
    if (skipped.cause != Cause::kDisabled) {
      warn(fmt::format("skipped {}: {}", skipped.path, skipped.reason));
    }
    result_.skipped.push_back(std::move(skipped));
  }

  void warn(std::string text) { result_.warnings.push_back(std::move(text)); }

  void fail_if_required(const PluginEntry& entry) const {
    if (!entry.required || !entry.enabled) return;
    const std::string start =
        fmt::format("{}: the required plugin {}", manifest_.where(entry.line), quote(entry.name));
    const auto skipped = std::ranges::find(result_.skipped, entry.name, &Skipped::plugin);
    if (skipped != result_.skipped.end()) {
      reject("{} cannot be loaded from {}: {}", start, skipped->path, skipped->reason);
    }
    reject("{} was not found{}", start,
           formats::suggestion(entry.name, plugin_names(result_, found_)));
  }

  [[nodiscard]] const Plugin* find_loaded(std::string_view name) const {
    const auto plugin = std::ranges::find(result_.plugins, name, &Plugin::name);
    return plugin == result_.plugins.end() ? nullptr : plugin->get();
  }

  const Manifest& manifest_;
  const LoadOptions& options_;
  const Discovery& found_;
  LoadResult result_;
};

}  // namespace

LoadResult load_plugins(const Manifest& manifest, const LoadOptions& options) {
  const Discovery found = discover(manifest, options.files, options.folders);
  Loading loading(manifest, options, found);
  for (const AicfPlugin* descriptor : options.linked_in) loading.load_linked_in(descriptor);
  for (const Candidate& candidate : found.candidates) loading.load_file(candidate);
  return loading.finish();
}

}  // namespace aicf::loader
