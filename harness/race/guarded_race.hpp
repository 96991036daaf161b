// Holds a race under the rules of docs/reference/gate.md.
#pragma once

#include <span>

#include "harness/race/timer.hpp"

namespace aicf::harness {

/// As race_here, but barred variants do not start, those that are wrong or crash are barred, and a
/// contender wins only if it may serve the problem. Where a foreign kernel runs, and unless the
/// gate is off, the race is held in `options.child`.
RaceResult time_runners(const core::Context& context, std::span<const Runner> runners,
                        const TimerOptions& options, Purpose purpose);

}  // namespace aicf::harness
