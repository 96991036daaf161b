// What the gate asks of its child, `aicf check --gate REQUEST`. The child answers with verdict
// lines, in which it fills in what it has learnt. A later one on the same name replaces an earlier
// one.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/gate/verdict.hpp"

namespace aicf::core {

struct GateRequest {
  /// kLoad opens the library and starts it. The child says at each step what a death would mean, as
  /// an undecided verdict whose reason is the step.
  /// kCheck checks the variants.
  /// kOff is the control: it loads no plugin, and passes if the machine has room and time for one.
  loader::GateLevel level = loader::GateLevel::kOff;
  double timeout = 0;    // seconds for each step
  std::string device{};  // for GPU variants; empty if there are none

  std::string file{};
  std::string plugin_folder{};
  std::string manifest_folder{};
  std::string cache_folder{};
  /// Where to look for a plugin that defines a variant's op.
  std::string manifest{};
  std::vector<std::string> other_files{};

  std::vector<std::pair<std::string, std::string>> options{};  // see `options_of`
  std::vector<std::string> variants{};                         // ids

  /// The options of a plugin by its name, which "*" matches. Empty if it is not to be started.
  [[nodiscard]] std::string options_of(std::string_view plugin) const;
};

std::string to_text(const GateRequest& request);
/// Throws INVALID_ARGUMENT.
GateRequest parse_gate_request(std::string_view text);

/// The model of the first GPU, or "none". It initialises the driver.
std::string first_gpu_model();

/// Whether an error speaks of the machine's state, and not of the plugin that met it.
bool blames_machine(std::string_view message);

}  // namespace aicf::core
