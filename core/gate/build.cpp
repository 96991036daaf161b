#include "core/gate/build.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "loader/file_state.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::core {
namespace {

using base::to_path;
using base::to_utf8;

constexpr std::string_view kLibraryPrefix = "lib:";
constexpr std::string_view kOpPrefix = "op:";
/// It decides which file a dependency is, so it is a source of whatever has dependencies.
constexpr const char* kSearchPathSource = "$LD_LIBRARY_PATH";

uint64_t hash_of_search_path() {
  return loader::hash_bytes(platform::environment_variable(kSearchPathSource + 1));
}

bool is_same_code(const GateVerdict& verdict, const GateVerdict& key) {
  return verdict.level == key.level && verdict.content_hash == key.content_hash &&
         verdict.name == key.name && verdict.options_hash == key.options_hash &&
         verdict.fingerprint == key.fingerprint;
}

bool is_of_op(const GateSource& source) { return source.path.starts_with(kOpPrefix); }

/// Whether its op's file is as it was. Only the other sources are left in it.
bool take_op_sources(GateVerdict& verdict) {
  const bool is_current = std::ranges::all_of(verdict.sources, [](const GateSource& source) {
    return !is_of_op(source) ||
           source.hash == loader::hash_contents(source.path.substr(kOpPrefix.size()));
  });
  std::erase_if(verdict.sources, is_of_op);
  return is_current;
}

}  // namespace

// The number rises whenever the checker's cases or rules change within a version.
std::string checker_version() { return AICF_VERSION "/2"; }

// A bundled plugin that is built from files at run time holds the user's kernels.
bool is_foreign(const loader::Plugin& plugin) {
  const loader::Library& library = *plugin.library();
  return !library.is_linked_in() && (!library.is_bundled() || !plugin.watched_files().empty());
}

GateSource watched_source(const std::string& path, uint64_t hash,
                          const std::string& manifest_folder) {
  const std::filesystem::path relative = to_path(path).lexically_relative(to_path(manifest_folder));
  return {relative.empty() ? path : "./" + to_utf8(relative), hash};
}

// One that lies near the plugin moves with it, so its path is relative.
std::vector<GateSource> library_sources(const std::vector<std::string>& libraries,
                                        const std::string& plugin_folder, VerdictStore& store) {
  std::vector<GateSource> sources;
  for (const std::string& file : libraries) {
    const std::filesystem::path relative = to_path(file).lexically_relative(to_path(plugin_folder));
    const bool is_near = !relative.empty() && std::ranges::count(relative, "..") <= 1;
    sources.push_back(
        {std::string(kLibraryPrefix) + (is_near ? to_utf8(relative) : file), store.hash_of(file)});
  }
  if (!sources.empty()) sources.push_back({kSearchPathSource, hash_of_search_path()});
  return sources;
}

std::string path_of(const GateSource& source, const std::string& manifest_folder,
                    const std::string& plugin_folder) {
  if (source.path == kSearchPathSource) return {};
  if (!source.path.starts_with(kLibraryPrefix)) {
    return platform::absolute_path(source.path, manifest_folder);
  }
  return platform::absolute_path(source.path.substr(kLibraryPrefix.size()), plugin_folder);
}

bool is_unchanged(const GateSource& source, const std::string& manifest_folder,
                  const std::string& plugin_folder, VerdictStore& store) {
  const std::string path = path_of(source, manifest_folder, plugin_folder);
  if (path.empty()) return source.hash == hash_of_search_path();
  return source.hash == (source.path.starts_with(kLibraryPrefix) ? store.hash_of(path)
                                                                 : loader::hash_contents(path));
}

// These libraries are the ones that are loaded, so it does not matter how they were found.
GateVerdict key_of(const loader::Plugin& plugin, const loader::VariantCopy& variant,
                   const Device& device, VerdictStore& store) {
  std::vector<GateSource> sources;
  for (const std::string& file : plugin.library()->dependencies()) {
    const std::optional<uint64_t> loaded = plugin.library()->hash_of_dependency(file);
    sources.push_back({to_utf8(to_path(file).filename()), loaded ? *loaded : store.hash_of(file)});
  }
  return {.content_hash = plugin.content_hash(),
          .checker = checker_version(),
          .level = loader::GateLevel::kCheck,
          .name = variant.id,
          .options_hash = loader::hash_bytes(plugin.options_json()),
          .fingerprint = variant.descriptor.fingerprint,
          .device = device.model(),
          .sources = std::move(sources)};
}

std::vector<GateSource> op_sources(const Op& op, const loader::Plugin& plugin) {
  const auto& owner = op.plugin();
  if (owner == nullptr || owner->script() == nullptr || owner->path() == plugin.path()) return {};
  return {{std::string(kOpPrefix) + owner->path(), owner->content_hash()}};
}

GateVerdict decided(GateVerdict key, const GateVerdict& found) {
  std::ranges::copy_if(found.sources, std::back_inserter(key.sources), is_of_op);
  key.outcome = found.outcome;
  key.reason = found.reason;
  key.hung_for = found.hung_for;
  if (found.outcome == GateVerdict::Outcome::kRefused ||
      (found.outcome != GateVerdict::Outcome::kUndecided && found.fingerprint != key.fingerprint)) {
    key.outcome = GateVerdict::Outcome::kUndecided;
    key.reason = "the files of " + key.name + " have changed since it was loaded";
  }
  return key;
}

// A verdict that names no device or no dependencies speaks of any.
std::optional<GateVerdict> remembered_bar(const GateVerdict& key, double timeout,
                                          VerdictStore& store) {
  for (GateVerdict& failure : store.failures_of(key.name)) {
    if (is_same_code(failure, key) && failure.holds_at(timeout) && take_op_sources(failure) &&
        (failure.device.empty() || failure.device == key.device) &&
        (failure.sources.empty() || failure.sources == key.sources)) {
      return std::move(failure);
    }
  }
  return std::nullopt;
}

std::optional<GateVerdict> remembered_verdict(const GateVerdict& key, double timeout,
                                              VerdictStore& store) {
  if (std::optional<GateVerdict> bar = remembered_bar(key, timeout, store)) return bar;
  for (GateVerdict& verdict : store.about(key.content_hash)) {
    if (is_same_code(verdict, key) && !verdict.is_bar() && verdict.checker == key.checker &&
        verdict.device == key.device && take_op_sources(verdict) &&
        verdict.sources == key.sources) {
      return std::move(verdict);
    }
  }
  return std::nullopt;
}

}  // namespace aicf::core
