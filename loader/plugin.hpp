// One instance of a plugin, from `init` to `shutdown`.
#pragma once

#include <aicf/abi.h>

#include <aicf/base/source_plugin.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/descriptors.hpp"
#include "loader/library.hpp"

namespace aicf::loader {

/// May be called from any thread, for as long as a plugin lives. The text starts with its name.
using Log = std::function<void(AicfLogLevel level, std::string_view text)>;

/// What an instance is given. AicfHost describes each.
struct HostSettings {
  std::string options_json = "{}";
  std::string manifest_folder{};
  std::string cache_folder{};  // aicf's; the plugin gets a folder of its own within it
  Log log{};
  std::string found_at{};  // the path by which its library was found, before links were followed
  /// For an instance in the gate's child: the folder of the original of the copy that it opened,
  /// and whom to tell of each watched path and its hash.
  std::string plugin_folder{};
  std::function<void(const std::string& path, uint64_t hash)> on_watch{};
  /// For a plugin that is part of the host: what it gets as the extension kOwnExtension.
  std::shared_ptr<const void> own_extension{};
};

constexpr const char* kOwnExtension = "aicf.own";

struct QuarantinedVariant {
  std::string id;
  std::string reason;  // a sentence that names it
};

/// Whatever uses its variants or ops shares ownership of it. The last owner shuts the instance
/// down, and then lets go of the library.
class Plugin {
 public:
  /// Runs `init` and validates all that it made. Throws with a reason that follows
  /// "skipped FILE: ", leaving nothing behind.
  Plugin(std::shared_ptr<const Library> library, HostSettings settings);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  [[nodiscard]] std::string_view name() const { return library_->descriptor().name; }
  [[nodiscard]] std::string_view description() const { return library_->descriptor().description; }
  [[nodiscard]] const std::string& path() const { return library_->path(); }
  [[nodiscard]] uint64_t content_hash() const { return library_->content_hash(); }
  [[nodiscard]] const std::string& options_json() const { return settings_.options_json; }
  [[nodiscard]] const std::string& found_at() const { return settings_.found_at; }
  [[nodiscard]] const std::shared_ptr<const Library>& library() const { return library_; }

  [[nodiscard]] std::span<const VariantCopy> variants() const { return variants_; }
  [[nodiscard]] std::span<const OpCopy> ops() const { return ops_; }
  /// A sentence for each variant or op that was left out because it needs a newer host.
  [[nodiscard]] std::span<const std::string> left_out() const { return left_out_; }
  /// Why it has taken its variants out of service, as for a missing library. Empty if it has not.
  [[nodiscard]] const std::string& withdrawal() const { return withdrawal_; }
  /// Takes a variant out of `variants`, before the plugin is shared.
  void quarantine(QuarantinedVariant variant);
  [[nodiscard]] std::span<const QuarantinedVariant> quarantined() const { return quarantined_; }
  /// What `init` named through watch_file.
  [[nodiscard]] std::span<const std::string> watched_files() const { return watched_files_; }
  /// Whether any of those holds something else than it did then.
  [[nodiscard]] bool watched_files_changed() const;

  /// Null unless it is written in Python.
  [[nodiscard]] const base::ScriptServices* script() const;

  /// The instance as the plugin made it, for the checker.
  [[nodiscard]] const AicfInstance& original_instance() const { return *instance_; }

 private:
  struct Shutdown {
    const Library* library;
    void operator()(const AicfInstance* instance) const noexcept;
  };

  // The host's services.
  static void AICF_CALL log(void* self, AicfLogLevel level, const char* text);
  static void AICF_CALL watch_file(void* self, const char* path);
  static const void* AICF_CALL get_extension(void* self, const char* name);
  static void withdraw(void* self, const char* reason);

  void start();
  void adopt_descriptors();

  std::shared_ptr<const Library> library_;
  HostSettings settings_;
  std::string cache_folder_;
  std::string reader_folder_;
  base::SourceFile source_{};
  std::mutex start_mutex_;  // guards the next three while `init` runs, which may use threads
  std::vector<std::string> watched_files_;
  std::vector<uint64_t> watched_hashes_;
  bool starting_ = true;
  std::string withdrawal_;
  AicfHost host_{};
  std::unique_ptr<const AicfInstance, Shutdown> instance_;  // ends before all that is above
  std::vector<VariantCopy> variants_;
  std::vector<OpCopy> ops_;
  std::vector<std::string> left_out_;
  std::vector<QuarantinedVariant> quarantined_;
};

}  // namespace aicf::loader
