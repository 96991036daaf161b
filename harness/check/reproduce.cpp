#include "harness/check/reproduce.hpp"

#include <fmt/core.h>

#include "formats/text.hpp"
#include "loader/locations.hpp"

namespace aicf::harness {
namespace {

using formats::shell_word;

std::string command_for(const PluginReport& plugin, const CheckOptions& options) {
  std::string command = shell_word(loader::command_path()) + " check " + shell_word(plugin.path);
  if (!options.manifest.empty()) command += " --manifest " + shell_word(options.manifest);
  for (const std::string& file : options.extra_files) command += " --plugin " + shell_word(file);
  if (!options.device.empty()) command += " --device " + options.device;
  if (options.seed != 0) command += fmt::format(" --seed {}", options.seed);
  if (options.quick) command += " --quick";
  if (options.sanitize) command += " --sanitize";
  if (options.timeout_seconds != CheckOptions().timeout_seconds) {
    command += fmt::format(" --timeout {}", options.timeout_seconds);
  }
  return command;
}

std::string case_arguments(const Finding& finding) {
  if (finding.problem.empty() || finding.needs_whole_check) return "";
  std::string arguments = " --case " + shell_word(finding.problem);
  if (finding.data != DataKind::noise)
    arguments += fmt::format(" --data {}", name_of(finding.data));
  return arguments;
}

}  // namespace

void add_reproduce_commands(CheckReport& report, const CheckOptions& options) {
  for (PluginReport& plugin : report.plugins) {
    const std::string command = command_for(plugin, options);
    for (Finding& finding : plugin.findings) finding.reproduce = command;
    for (VariantReport& variant : plugin.variants) {
      for (Finding& finding : variant.findings) {
        finding.reproduce = command + " --only " + variant.id + case_arguments(finding);
      }
    }
  }
}

}  // namespace aicf::harness
