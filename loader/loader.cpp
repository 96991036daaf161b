#include "loader/loader.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "loader/discovery.hpp"
#include "loader/unknown_names.hpp"

namespace aicf::loader {
namespace {

using base::quote;
using formats::reject;
using Cause = Skipped::Cause;
using SharedPlugin = std::shared_ptr<const Plugin>;

std::string options_of(const PluginEntry* entry) {
  return entry != nullptr ? entry->options_json : "{}";
}

/// Takes one library after another through: open, admit, start.
class Loading {
 public:
  Loading(const Manifest& manifest, const LoadOptions& options, const Discovery& found)
      : manifest_(manifest), options_(options), found_(found) {
    result_.warnings = found.warnings;
  }

  void load_linked_in(const AicfPlugin* descriptor) {
    const SharedPlugin old = find_serving([&](const Plugin& plugin) {
      return &plugin.library()->original_descriptor() == descriptor;
    });
    try {
      const auto library = old != nullptr ? old->library() : Library::linked_in(descriptor);
      const Candidate candidate{.path = library->path()};
      admit(library, candidate, old != nullptr && is_up_to_date(*old, candidate) ? old : nullptr);
    } catch (const base::Error& error) {
      if (old != nullptr &&
          keep_old_build(old, {.path = old->path()}, {old->path(), error.what(), ""}))
        return;
      throw base::Error(error.status(),
                        fmt::format("cannot load a linked-in plugin: {}", error.what()));
    }
  }

  void load_file(const Candidate& candidate) {
    // Going by the file's name where possible, a plugin that is disabled runs no code at all.
    const PluginEntry* entry =
        candidate.entry != nullptr ? candidate.entry : entry_named_like(manifest_, candidate.path);
    std::string name = entry != nullptr ? entry->name : library_stem(candidate.path);
    if (skip_if_disabled(candidate, entry)) return;
    const SharedPlugin old = predecessor_of(candidate);
    try {
      if (old != nullptr && old->found_at() == candidate.path &&
          old->library()->is_current_at(candidate.path) && is_up_to_date(*old, candidate)) {
        return admit(old->library(), candidate, old);
      }
      const auto [file, library] = open(candidate);
      if (candidate.entry == nullptr) name = library->descriptor().name;
      admit(library, candidate, nullptr, &file);
    } catch (const Quarantine& error) {
      if (candidate.entry == nullptr && !error.plugin.empty()) name = error.plugin;
      fail(candidate, old,
           {.path = candidate.path,
            .reason = error.what(),
            .plugin = name,
            .quarantined = true,
            .sources = error.sources});
    } catch (const base::Error& error) {
      fail(candidate, old, {candidate.path, error.what(), name});
    }
  }

  LoadResult finish() {
    for (const PluginEntry& entry : manifest_.plugins) {
      const Plugin* plugin = find_loaded(entry.name);
      if (plugin != nullptr ? !plugin->withdrawal().empty() : entry.path.empty()) {
        fail_if_required(entry);
      }
    }
    std::ranges::sort(result_.plugins, {}, &Plugin::name);
    for (std::string& text : unknown_names(manifest_, result_, found_)) warn(std::move(text));
    return std::move(result_);
  }

 private:
  struct Opened {
    LibraryFile file;
    std::shared_ptr<const Library> library;
  };

  [[nodiscard]] Opened open(const Candidate& candidate) {
    const auto through_gate = [&](bool live) {
      const LibraryFile file =
          LibraryFile::for_serving(candidate.path, options_.cache_folder, live);
      if (options_.gate != nullptr) options_.gate->admit_library(file, candidate);
      return Opened{file, Library::open(file)};
    };
    // For a file that is open in place, the system hands back the earlier build.
    const auto is_outdated = [](const Opened& opened) {
      return !opened.file.is_copy() && !opened.file.is_source() &&
             opened.library->changed_on_disk();
    };
    Opened opened = through_gate(options_.live);
    if (is_outdated(opened) && !options_.live) opened = through_gate(true);
    constexpr const char* kNoRoom = "neither the cache folder nor memory can hold a copy of it";
    if (is_outdated(opened)) throw base::Error(AICF_ERROR, kNoRoom);
    if (!opened.file.is_copy() && !opened.file.is_bundled() && !opened.file.is_source()) {
      warn(fmt::format("do not overwrite {}: {}", candidate.path, kNoRoom));
    }
    return opened;
  }

  void fail(const Candidate& candidate, const SharedPlugin& old, Skipped skipped) {
    if (old != nullptr && keep_old_build(old, candidate, skipped)) return;
    if (candidate.named_by_caller) reject("cannot load {}: {}", candidate.path, skipped.reason);
    skip(std::move(skipped));
    if (candidate.entry != nullptr) fail_if_required(*candidate.entry);
  }

  /// Starts an instance, unless `running` is one that can go on.
  void admit(const std::shared_ptr<const Library>& library, const Candidate& candidate,
             const SharedPlugin& running, const LibraryFile* file = nullptr) {
    const std::string name = library->descriptor().name;
    const PluginEntry* entry = entry_of(name, candidate);
    if (skip_if_disabled(candidate, entry)) return;
    if (const Plugin* earlier = find_loaded(name)) {
      if (is_same_library(*earlier->library(), *library)) return;
      std::string reason =
          fmt::format("the plugin {} is already loaded from {}", quote(name), earlier->path());
      if (candidate.named_by_caller || library->is_linked_in()) reject("{}", reason);
      return skip({candidate.path, std::move(reason), name, Cause::kShadowed});
    }
    add(running != nullptr ? running : start(library, candidate, entry, file), entry);
  }

  /// By another path, such as a hard link.
  static bool is_same_library(const Library& a, const Library& b) {
    std::error_code error;
    if (a.is_source() || b.is_source()) return a.path() == b.path();
    return &a.original_descriptor() == &b.original_descriptor() ||
           (b.is_copy() && equivalent(base::to_path(a.path()), base::to_path(b.path()), error));
  }

  [[nodiscard]] SharedPlugin start(const std::shared_ptr<const Library>& library,
                                   const Candidate& candidate, const PluginEntry* entry,
                                   const LibraryFile* file) {
    auto plugin = std::make_shared<Plugin>(
        library, HostSettings{.options_json = options_of(entry),
                              .manifest_folder = manifest_.folder,
                              .cache_folder = options_.cache_folder,
                              .log = options_.log,
                              .found_at = library->is_linked_in() ? "" : candidate.path});
    if (options_.gate != nullptr && file != nullptr) {
      const SharedPlugin old =
          find_serving([&](const Plugin& other) { return other.name() == plugin->name(); });
      options_.gate->admit_instance(*plugin, old.get());
    }
    return plugin;
  }

  void add(const SharedPlugin& plugin, const PluginEntry* entry) {
    result_.plugins.push_back(plugin);
    for (const std::string& note : plugin->left_out()) {
      warn(fmt::format("left out of {}: {}", plugin->path(), note));
    }
    for (const QuarantinedVariant& variant : plugin->quarantined()) {
      warn(fmt::format("quarantined in {}: {}", plugin->path(), variant.reason));
    }
    if (entry != nullptr && entry->name != plugin->name()) {
      warn(fmt::format("{}: the plugin in {} is named {}, not {}", manifest_.where(entry->line),
                       plugin->path(), quote(plugin->name()), quote(entry->name)));
    }
  }

  [[nodiscard]] const PluginEntry* entry_of(std::string_view name,
                                            const Candidate& candidate) const {
    return candidate.entry != nullptr ? candidate.entry : manifest_.find_plugin(name);
  }

  template <class Matches>
  [[nodiscard]] SharedPlugin find_serving(const Matches& matches) const {
    for (const SharedPlugin& plugin : options_.serving) {
      if (matches(*plugin)) return plugin;
    }
    return nullptr;
  }

  /// The plugin that this file is to replace, if any.
  [[nodiscard]] SharedPlugin predecessor_of(const Candidate& candidate) const {
    SharedPlugin old =
        find_serving([&](const Plugin& plugin) { return plugin.found_at() == candidate.path; });
    if (old != nullptr || candidate.entry == nullptr) return old;
    return find_serving(
        [&](const Plugin& plugin) { return plugin.name() == candidate.entry->name; });
  }

  [[nodiscard]] bool is_up_to_date(const Plugin& plugin, const Candidate& candidate) const {
    return plugin.options_json() == options_of(entry_of(plugin.name(), candidate)) &&
           !plugin.watched_files_changed();
  }

  bool keep_old_build(const SharedPlugin& old, const Candidate& candidate, Skipped skipped) {
    if (skip_if_disabled(candidate, entry_of(old->name(), candidate))) return true;
    if (find_loaded(old->name()) != nullptr) return false;
    result_.plugins.push_back(old);
    skipped.reason += "; the old build goes on serving";
    skipped.plugin = old->name();
    skipped.old_build_serves = true;
    skip(std::move(skipped));
    return true;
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
    const Plugin* loaded = find_loaded(entry.name);
    if (loaded != nullptr && !loaded->withdrawal().empty()) {
      reject("{} {}", start, loaded->withdrawal());
    }
    const auto skipped = std::ranges::find(result_.skipped, entry.name, &Skipped::plugin);
    if (skipped != result_.skipped.end()) {
      reject("{} cannot be loaded from {}: {}", start, skipped->path, skipped->reason);
    }
    reject("{} was not found{}", start,
           base::suggestion(entry.name, plugin_names(result_, found_)));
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
