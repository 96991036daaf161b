// A folder with a manifest, plugins and a cache, and contexts that start in it.
#pragma once

#include <mutex>
#include <utility>

#include "core/context.hpp"
#include "loader/locations.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

/// A library of this build, by its path from the build folder.
inline std::string built_library(const std::string& name) {
  return contents_of(as_library(loader::install_prefix() + "/" + name));
}

class Host : public Scratch {
 public:
  explicit Host(const std::string& manifest = "") { configure(manifest); }

  void configure(const std::string& manifest) const {
    write("plugins/README.txt", "not a library");
    write("m.toml", "bundled = false\nsearch_paths = ['plugins']\n" + manifest);
  }

  /// Under a name that is not the plugin's own.
  std::string drop_bytes(const std::string& bytes) const {
    return write(as_library("plugins/dropped"), bytes);
  }

  /// See suspect.c.
  std::string drop(const std::string& fault) const {
    std::string bytes = built_library("tests/gate/suspect");
    const std::string text = "FAULT=" + fault + '\0';
    return drop_bytes(bytes.replace(bytes.find("FAULT=none"), text.size(), text));
  }

  core::ContextOptions options(bool live) {
    return {.manifest = path("m.toml"),
            .cache_folder = path("cache"),
            .ignore_environment = true,
            .live = live,
            .log =
                [this](AicfLogLevel, std::string_view text) {
                  const std::scoped_lock lock(mutex_);
                  log_.append(text).append("\n");
                },
            .log_level = AICF_LOG_INFO};
  }

  /// What a new context makes of the plugins: the variants that serve, and why others do not.
  std::string start(bool live = false) {
    take_log();
    return state_of(core::Context(options(live)));
  }

  static std::string state_of(const core::Context& context) {
    const auto registry = context.registry();
    std::string text;
    for (const auto& variant : registry->variants()) text += variant->id() + " ";
    for (const auto& file : registry->skipped()) text += "| " + file.reason;
    for (const auto& plugin : registry->plugins()) {
      for (const auto& variant : plugin->quarantined()) text += "| " + variant.reason;
    }
    return text;
  }

  std::string log() {
    const std::scoped_lock lock(mutex_);
    return log_;
  }
  std::string take_log() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(log_, {});
  }
  /// Whether the last start needed a child.
  bool examined() { return log() == Mentions{"gate: "}; }

 private:
  std::mutex mutex_;
  std::string log_;
};

constexpr bool kLive = true;

}  // namespace aicf::test
