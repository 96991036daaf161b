// What a verdict on a variant is about: a build, its dependencies and a model of device.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/device.hpp"
#include "core/model/op.hpp"
#include "core/store/verdict_store.hpp"
#include "loader/plugin.hpp"

namespace aicf::core {

/// Passes count only for the checker that gave them.
std::string checker_version();

/// Whether its variants must be proven: they neither came with aicf nor are linked in.
bool is_foreign(const loader::Plugin& plugin);

/// A path that `init` named through watch_file, with the hash that the loader gave it.
GateSource watched_source(const std::string& path, uint64_t hash,
                          const std::string& manifest_folder);
/// The libraries that a plugin in `plugin_folder` depends on.
std::vector<GateSource> library_sources(const std::vector<std::string>& libraries,
                                        const std::string& plugin_folder, VerdictStore& store);
/// Absolute; empty for a source that is no file.
std::string path_of(const GateSource& source, const std::string& manifest_folder,
                    const std::string& plugin_folder);
/// Whether a source of either kind still holds what it did.
bool is_unchanged(const GateSource& source, const std::string& manifest_folder,
                  const std::string& plugin_folder, VerdictStore& store);

/// An undecided verdict on a variant.
GateVerdict key_of(const loader::Plugin& plugin, const loader::VariantCopy& variant,
                   const Device& device, VerdictStore& store);
/// What a verdict on a plugin's variant holds besides its key's sources: the .py file that defines
/// its op, if that is another plugin. Mending a reference then lifts the bars that it caused.
std::vector<GateSource> op_sources(const Op& op, const loader::Plugin& plugin);
/// The key with the outcome that a child found, and with the op's sources that it named.
GateVerdict decided(GateVerdict key, const GateVerdict& found);

/// A failure of that build. No pass, earlier or later, outweighs it.
std::optional<GateVerdict> remembered_bar(const GateVerdict& key, double timeout,
                                          VerdictStore& store);
/// That, or else the last verdict.
std::optional<GateVerdict> remembered_verdict(const GateVerdict& key, double timeout,
                                              VerdictStore& store);

}  // namespace aicf::core
