// A child process for races in which a foreign kernel runs, so that its crash ends only the child.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/gate/worker_process.hpp"
#include "harness/race/timer.hpp"

namespace aicf::harness {

/// How a race ended that had no result: by a crash or a hang.
struct RaceCrash {
  std::string what;              ///< such as "crashed (Segmentation fault)"
  std::vector<size_t> suspects;  ///< the runners that were at work; empty if that is not known
};

/// The child starts with the first race, and again after a crash. For one thread at a time.
class RaceChild {
 public:
  /// As race_here. No plugin of the runners or their ops may be linked in.
  std::variant<RaceResult, RaceCrash> race(const core::Context& context,
                                           std::span<const Runner> runners,
                                           const TimerOptions& options, Purpose purpose);

 private:
  core::WorkerProcess worker_{core::WorkerRole::kRace};
};

/// The whole life of the child.
[[noreturn]] void serve_races(core::WorkerChannel& parent);

}  // namespace aicf::harness
