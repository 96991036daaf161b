// The conformance checker. It loads no plugin into the calling process: child processes do.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/check/report.hpp"
#include "loader/plugin.hpp"

namespace aicf::harness {

struct CheckOptions {
  /// Library files or plugin names. Empty: every enabled plugin.
  std::vector<std::string> plugins{};
  std::string manifest{};                  ///< empty: AICF_MANIFEST, else the installed default
  std::vector<std::string> extra_files{};  ///< libraries to load besides the manifest's
  std::string device{};             ///< "cpu", "cuda:N", or empty for the GPU if there is one
  std::vector<std::string> only{};  ///< globs on variant ids; empty: all
  uint64_t seed = 0;
  /// A few small cases in exact allocations without guards, for tools that watch memory themselves.
  bool quick = false;
  std::string problem{};  ///< the one case to run, written as a sample; empty: a seeded search
  DataKind data = DataKind::noise;       ///< for that case
  std::vector<std::string> workloads{};  ///< files whose cases are run after the others
  bool sanitize = false;                 ///< also run GPU variants under compute-sanitizer
  bool allow_unchecked = false;
  double timeout_seconds = 20;  ///< for each call into a plugin
  size_t jobs = 0;              ///< child processes at a time; 0: as the cores allow
  /// Given by the gate: what its host gives the plugin, in place of what the manifest says.
  std::optional<loader::HostSettings> for_gate{};
};

/// Counts of variants.
struct CheckProgress {
  size_t total = 0;
  size_t done = 0;
  size_t failed = 0;
};
/// Called, one call at a time, at the start and as each verdict comes in.
using ProgressSink = std::function<void(const CheckProgress&)>;

/// Throws INVALID_ARGUMENT for options that name nothing. A plugin's faults are in the report.
CheckReport check_plugins(const CheckOptions& options, const ProgressSink& on_progress = {});

}  // namespace aicf::harness
