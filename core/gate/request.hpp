// What the gate asks of its child, `aicf check --gate REQUEST`. The child answers with verdict
// lines, in which it fills in what it has learnt. A later one on the same name replaces an earlier
// one.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/store/verdict.hpp"
#include "platform/child.hpp"

namespace aicf::core {

enum class GateTask {
  /// Loads no plugin, and passes if the machine has room and time for one.
  kControl,
  /// Opens the library and starts it. The child says at each step what a death would mean, as an
  /// undecided verdict whose reason is the step.
  kLoad,
  /// Checks the variants.
  kCheck,
  /// Starts the plugin and passes, and then answers each ProblemRequest with one verdict.
  kVerify
};

struct GateRequest {
  GateTask task = GateTask::kControl;
  double timeout = 0;    // seconds for each step
  std::string device{};  // for GPU variants; empty if there are none

  std::string file{};
  std::string plugin_folder{};
  std::string manifest_folder{};
  std::string cache_folder{};
  std::string problem{};  // a sample, for a variant that accepts none of the checker's own cases
  /// Where to look for a plugin that defines a variant's op.
  std::string manifest{};
  std::vector<std::string> other_files{};

  std::vector<std::pair<std::string, std::string>> options{};  // see `options_of`
  std::vector<std::string> variants{};                         // ids

  /// The options of a plugin by its name, which "*" matches. Empty if it is not to be started.
  [[nodiscard]] std::string options_of(std::string_view plugin) const;
};

/// The child for a request, without limits.
platform::ChildCommand command_for(const GateRequest& request);
/// Throws INVALID_ARGUMENT.
GateRequest parse_gate_request(std::string_view text);

struct ProblemRequest {
  std::string variant;
  std::string fingerprint;  // a child that has another build answers kRefused
  std::string sample;
  uint32_t call_flags = 0;
};

std::string to_line(const ProblemRequest& request);
ProblemRequest parse_problem_request(std::string_view line);

/// The model of the first GPU, or "none". It initialises the driver.
std::string first_gpu_model();

/// Whether an error speaks of the machine's state, and not of the plugin that met it.
bool blames_machine(std::string_view message);

}  // namespace aicf::core
