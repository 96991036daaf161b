// Cases past the limits of a grid and of 32-bit integers, which sparse memory makes cheap.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "harness/check/bases.hpp"
#include "harness/check/lab.hpp"

namespace aicf::harness {

/// Runs small problems whose rows lie 2^32 elements apart in all, and then ever longer batches.
std::optional<Finding> check_past_limits(Lab& lab, std::span<const Base> bases);

/// For a CPU variant: problems with an axis just over 2^32 long, written as samples.
std::vector<std::string> vast_cases(Subject& subject, std::span<const Base> bases);

/// A CPU would take too long over a vast case, so only its start has memory. A count that is cut to
/// 32 bits ends there, which is a finding. A right kernel goes on, which ends this process.
std::optional<Finding> check_vast_case(Subject& subject, const core::Problem& problem);

/// A fault that only such a case shows.
Finding as_past_limits(Finding finding);

}  // namespace aicf::harness
