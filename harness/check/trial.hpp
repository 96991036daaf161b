// Every check of one case.
#pragma once

#include <functional>
#include <optional>

#include "harness/check/lab.hpp"

namespace aicf::harness {

struct TrialResult {
  bool ran = true;  ///< false if `prepare` declined the problem, or the op has no data for it
  std::optional<Finding> finding{};
};

/// Thrown when the GPU has faulted, after which this process cannot use it.
struct GpuFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws GpuFault, and base::Error if the op's own functions or the machine fail.
TrialResult run_trial(Lab& lab, const Case& trial);
/// The same with other checks than the usual ones, whose exceptions become findings likewise.
TrialResult run_trial(Lab& lab, const Case& trial, const std::function<TrialResult()>& checks);

}  // namespace aicf::harness
