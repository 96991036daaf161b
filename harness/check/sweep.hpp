// The check of one variant, from finding its cases to its verdict.
#pragma once

#include <functional>

#include "harness/check/subject.hpp"

namespace aicf::harness {

/// Told of a finding as soon as it is made, in case the process does not live to report it. A later
/// one of the same rule replaces it.
using FindingSink = std::function<void(const Finding&)>;

/// The report lacks the findings, which went to the sink. Throws GpuFault.
VariantReport sweep_variant(Subject& subject, const CheckOptions& options, const FindingSink& sink);

/// Runs each case that is one step simpler than options.problem, which killed an earlier process,
/// and then that one.
void try_simpler_cases(Subject& subject, const CheckOptions& options);

}  // namespace aicf::harness
