// The baseline of an op that is written in Python: its own reference, eager and compiled.
#pragma once

#include "core/model/problem.hpp"
#include "harness/race/report.hpp"
#include "harness/race/timer.hpp"

namespace aicf::harness {

constexpr std::string_view kReferenceBaseline = "reference";

/// It runs in Python's process, so it is timed after the race and not within it.
void add_reference_baseline(CaseResult& result, const core::Problem& problem,
                            const TimerOptions& timer);

}  // namespace aicf::harness
