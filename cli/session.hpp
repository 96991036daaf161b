// What the common options ask for: a context, a device, and the problems on the command line.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "core/api/context.hpp"

namespace aicf::cli {

core::ContextOptions context_options(const CommonOptions& common);

/// Throws INVALID_ARGUMENT for a GPU that is only described.
const core::Device& present_device(const CommonOptions& common);

struct Case {
  core::Problem problem;
  std::string name{};      ///< that a workload file gave it, if any
  std::string workload{};  ///< that file
};

/// The files that the options and problems name, which no output may replace.
std::vector<std::string> files_of(const CommonOptions& common, std::span<const Case> cases = {});

/// OP INPUT... and --attr.
struct ProblemArguments {
  std::vector<std::string> words;
  std::vector<std::string> attributes;

  /// With `or_files`, --help says that workload files may stand in their place.
  std::vector<Option> options(bool or_files = false);

  [[nodiscard]] core::Problem problem(const core::Registry& registry,
                                      const core::Device& device) const;
  /// Every case is validated before any work starts. An error names its file and line.
  [[nodiscard]] std::vector<Case> cases(const core::Registry& registry,
                                        const core::Device& device) const;
};

/// Keeps the status that says most: a failure, then bad arguments, then a missing variant.
Status worse(Status a, Status b);

/// Why the variant is barred on the CPU, or on any GPU here. Empty if it is not.
std::string bar_on(const core::LoadedVariant& variant, const core::Context& context);

}  // namespace aicf::cli
