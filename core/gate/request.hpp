// What the gate asks of its worker, and what that answers.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/store/line_format.hpp"
#include "core/store/verdict.hpp"

namespace aicf::core {

enum class GateTask {
  /// Loads no plugin, and passes if the machine has room and time for one.
  kControl,
  /// Opens the library, starts it and stops it.
  kLoad,
  /// Checks the variants.
  kCheck,
  /// Starts the plugin unless it has, and verifies the variant, if one is named, on the problem.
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
  /// A sample. kCheck needs it for a variant that accepts none of the checker's own cases.
  std::string problem{};
  uint32_t call_flags = 0;    // for kVerify
  std::string fingerprint{};  // for kVerify: a worker that has another build answers kRefused
  /// Where to look for a plugin that defines a variant's op.
  std::string manifest{};
  std::vector<std::string> other_files{};

  std::vector<std::pair<std::string, std::string>> options{};  // see `options_of`
  std::vector<std::string> variants{};                         // ids

  /// The options of a plugin by its name, which "*" matches. Empty if it is not to be started.
  [[nodiscard]] std::string options_of(std::string_view plugin) const;
};

std::string to_fields(const GateRequest& request);
/// Throws INVALID_ARGUMENT.
GateRequest read_gate_request(Fields fields);

/// A line of a GateVerdict, with what the worker has learnt. It replaces any of the same name.
constexpr std::string_view kVerdictTopic = "verdict";
/// The path and the hash of a GateSource, which holds whatever becomes of the worker.
constexpr std::string_view kSourceTopic = "source";

/// The model of the first GPU, or "none". It initialises the driver.
std::string first_gpu_model();

}  // namespace aicf::core
