// A folder with a manifest, plugins and a cache, and contexts that start in it.
#pragma once

#include <aicf/tensor.hpp>
#include <array>
#include <mutex>
#include <utility>

#include "core/api/context.hpp"
#include "loader/locations.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

/// A library of this build, by its path from the build folder.
inline std::string built_library(const std::string& name) {
  return contents_of(as_library(loader::install_prefix() + "/" + name));
}

/// See suspect.c.
inline std::string with_fault(const std::string& library, const std::string& fault) {
  std::string bytes = built_library(library);
  const std::string text = "FAULT=" + fault + '\0';
  return bytes.replace(bytes.find("FAULT=none"), text.size(), text);
}

/// The variant that serves a relu of this length, with a remark if it errs, or else why none does.
inline std::string server_of(const core::Context& context, int64_t length,
                             const char* forced = nullptr) {
  std::vector<float> x(length + 1, -1);
  std::vector<float> y(length + 1, 1);
  const Tensor input(x.data(), AICF_F32, {length});
  const Tensor output(y.data(), AICF_F32, {length});
  const std::array tensors{&input.desc(), &output.desc()};
  try {
    const std::string id(context.run({AICF_REQUEST_SIZE, "relu", tensors.data(), &tensors[1], 1, 1,
                                      nullptr, nullptr, forced, 0}));
    return std::ranges::count(y, 0.0F) == length ? id : id + ", wrongly";
  } catch (const sdk::Error& error) {
    return error.what();
  }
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

  std::string drop(const std::string& fault) const {
    return drop_bytes(with_fault("tests/gate/suspect", fault));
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

  /// The same where every variant is checked as it loads.
  std::string start_checked() {
    take_log();
    return state_of(core::Context(checking_options()));
  }
  core::ContextOptions checking_options() {
    core::ContextOptions checking = options(true);
    checking.gate = loader::GateLevel::kCheck;
    return checking;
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
