// A model's config.json as a workload: its GEMMs, norms, attention and experts, in the layouts in
// which aicf.torch.accelerate calls them, so that what is tuned here serves the model.
#pragma once

#include "formats/workload.hpp"

namespace aicf::formats {

constexpr uint64_t kMaxModelConfigBytes = 16 << 20;

/// Which ops a model calls depends on where it runs.
struct ModelTarget {
  int compute_capability = 0;  // 0 for the CPU
  /// The ops of plugins are used only if they are among these.
  std::vector<std::string> ops{};
};

/// Whether it is a .json file or a folder, rather than a workload file.
bool names_model(const std::string& path);

/// Of a config.json or its folder. Throws INVALID_ARGUMENT with the file and the key at fault.
std::vector<WorkloadCase> read_model_workload(const std::string& path, const ModelTarget& target);
std::vector<WorkloadCase> parse_model_workload(std::string_view text, const std::string& path,
                                               const ModelTarget& target);

}  // namespace aicf::formats
