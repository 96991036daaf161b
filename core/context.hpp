// What stands behind an AicfContext. The harness and the command line use it directly.
#pragma once

#include <aicf/aicf.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/log.hpp"
#include "core/problem.hpp"
#include "core/registry.hpp"
#include "core/selection.hpp"
#include "core/tuning/cache.hpp"

/// The C API's handle is a pointer to this base of aicf::core::Context.
struct AicfContext {};

namespace aicf::core {

class Dispatcher;

/// AicfContextOptions describes the first eight.
struct ContextOptions {
  std::string manifest{};
  std::string cache_folder{};
  std::vector<std::string> plugin_files{};
  std::vector<const AicfPlugin*> plugins{};
  bool ignore_environment = false;
  uint64_t workspace_limit = 0;
  std::optional<AicfAllocator> allocator{};
  AicfDeterminism determinism = AICF_DETERMINISM_OFF;

  /// Used in place of a manifest file. `{.bundled = false}` loads only what these options name.
  std::optional<loader::Manifest> parsed_manifest{};
  loader::Log log{};            // empty: standard error
  std::string record_file{};    // empty: AICF_RECORD
  size_t plan_capacity = 4096;  // of the cache of one-shot calls
  /// Workspace that no call has used for this long is freed.
  std::chrono::milliseconds idle_time{2000};
};

/// Every function may be called from several threads at once, and throws sdk::Error.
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
  [[nodiscard]] const SelectionPolicy& policy() const { return policy_; }
  /// Empty if there is none.
  [[nodiscard]] const std::string& cache_folder() const { return cache_folder_; }

  /// What a call of this problem would choose now.
  [[nodiscard]] Selection explain(const Problem& problem, std::string_view forced = {}) const;

  /// A one-shot call. Returns the id of the variant that served, or "" if the problem is empty.
  /// The id is valid while the registry is.
  std::string_view run(const AicfRequest& request) const;

  [[nodiscard]] Dispatcher& dispatcher() const { return *dispatcher_; }

 private:
  Log log_;
  std::string cache_folder_;
  std::unique_ptr<TuningCache> tuning_;
  SelectionPolicy policy_;
  std::unique_ptr<Dispatcher> dispatcher_;
};

}  // namespace aicf::core
