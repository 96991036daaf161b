// The cases of a workload file, or of a model's config.json or its folder.
#pragma once

#include "core/model/registry.hpp"
#include "formats/error.hpp"
#include "formats/model_workload.hpp"
#include "formats/tensor_file.hpp"

namespace aicf::core {

/// A model's cases are the calls that it would make on this device, with these plugins.
inline std::vector<formats::WorkloadCase> read_cases(const std::string& path,
                                                     const Registry& registry,
                                                     const Device& device) {
  if (formats::kind_of_file(path) != formats::TensorFile::kNone) {
    formats::reject("{} holds tensors; give a model's folder or config.json, or an op before it",
                    path);
  }
  if (!formats::names_model(path)) return formats::read_workload(path);
  formats::ModelTarget target{static_cast<int>(device.info().compute_capability)};
  for (const auto& op : registry.ops()) target.ops.push_back(op->name());
  return formats::read_model_workload(path, target);
}

}  // namespace aicf::core
