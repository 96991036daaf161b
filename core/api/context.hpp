// What stands behind an AicfContext. The harness and the command line use it directly.
#pragma once

#include <aicf/aicf.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dispatch/counters.hpp"
#include "core/model/log.hpp"
#include "core/model/problem.hpp"
#include "core/model/registry.hpp"
#include "core/select/selection.hpp"
#include "core/store/tuning_cache.hpp"
#include "loader/change_watch.hpp"

/// The C API's handle is a pointer to this base of aicf::core::Context.
struct AicfContext {};

namespace aicf::core {

class Dispatcher;
class RegistrySource;
class Trust;
class Watcher;

/// AicfContextOptions describes the first ten.
struct ContextOptions {
  std::string manifest{};
  std::string cache_folder{};
  std::vector<std::string> plugin_files{};
  std::vector<const AicfPlugin*> plugins{};
  bool ignore_environment = false;
  uint64_t workspace_limit = 0;
  std::optional<AicfAllocator> allocator{};
  AicfDeterminism determinism = AICF_DETERMINISM_OFF;
  bool live = false;
  bool watch = false;

  /// Used in place of a manifest file. `{.bundled = false}` loads only what these options name.
  std::optional<loader::Manifest> parsed_manifest{};
  std::optional<loader::GateLevel> gate{};    // outranks the manifest's
  loader::Log log{};                          // empty: standard error
  AicfLogLevel log_level = AICF_LOG_WARNING;  // unless AICF_LOG is set
  std::string record_file{};                  // empty: AICF_RECORD
  size_t plan_capacity = 4096;                // of the cache of one-shot calls
  /// Workspace that no call has used for this long is freed.
  std::chrono::milliseconds idle_time{2000};
};

/// What a reload did. The names are those of plugins.
struct ReloadReport {
  std::vector<std::string> added;
  std::vector<std::string> replaced;
  std::vector<std::string> removed;
  /// Less those that failed in the same way when the context was made.
  std::vector<loader::Skipped> failed;
};

/// Every function may be called from several threads at once, and throws base::Error.
class Context : public AicfContext {
 public:
  explicit Context(const ContextOptions& options = {});
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] std::shared_ptr<const Registry> registry() const;
  /// Changing it drops the cached plans that the change could affect.
  [[nodiscard]] TuningCache& tuning() const { return *tuning_; }
  [[nodiscard]] const Log& log() const { return log_; }
  /// The determinism and workspace limit that are in force.
  [[nodiscard]] SelectionPolicy policy() const { return policy_.under(*registry()); }
  /// Empty if there is none.
  [[nodiscard]] const std::string& cache_folder() const { return cache_folder_; }

  /// What a call of this problem would choose now.
  [[nodiscard]] Selection explain(const Problem& problem, std::string_view forced = {}) const;

  [[nodiscard]] loader::GateLevel gate_level() const;
  /// Why the variant may not serve the problem, in words that follow its id; empty if it may. If
  /// they are due, it first waits for the whole check of a foreign variant and for its verification
  /// on this very problem, both in child processes, which also catch a crash or a hang there.
  [[nodiscard]] std::string objection_to(const LoadedVariant& variant,
                                         const Problem& problem) const;
  /// What is known against a variant, in the same form. It waits for nothing.
  [[nodiscard]] std::string bar_on(const LoadedVariant& variant, const Device& device) const;
  /// Bars this build of the variant on that model of device, in every process that shares the
  /// cache. Only forcing it overrides that.
  void bar(const LoadedVariant& variant, const Problem& problem, const std::string& reason) const;

  /// A one-shot call. Returns the id of the variant that served, or "" if the problem is empty.
  /// The id is valid while the registry is.
  std::string_view run(const AicfRequest& request) const;

  /// As aicf_reload, but a plugin that fails is only reported. It logs what it did.
  ReloadReport reload();
  /// As aicf_revision.
  [[nodiscard]] uint64_t revision() const { return revision_; }
  /// The files and folders whose change calls for a reload, for a loader::ChangeWatch.
  [[nodiscard]] std::vector<std::string> watched_paths() const;

  [[nodiscard]] CallCounts counts_of(std::string_view variant_id) const;

  [[nodiscard]] Dispatcher& dispatcher() const { return *dispatcher_; }

 private:
  Log log_;
  std::string cache_folder_;
  std::unique_ptr<Trust> trust_;
  std::unique_ptr<RegistrySource> source_;
  platform::SlowLock reload_turn_;
  std::atomic<uint64_t> revision_ = 1;
  std::unique_ptr<TuningCache> tuning_;
  SelectionPolicy policy_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace aicf::core
