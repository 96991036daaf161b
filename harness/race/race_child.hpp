// A child process for races in which a foreign kernel runs, so that its crash ends only the child.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "harness/race/timer.hpp"
#include "platform/child.hpp"

namespace aicf::harness {

/// How a race ended that had no result.
struct Accident {
  std::string what;              ///< such as "crashed (Segmentation fault)"
  std::vector<size_t> suspects;  ///< the runners that were at work; empty if that is not known
};

/// The child starts with the first race, and again after an accident. For one thread at a time.
class RaceChild {
 public:
  /// As race_here. No plugin of the runners or their ops may be linked in.
  std::variant<RaceResult, Accident> race(const core::Context& context,
                                          std::span<const Runner> runners,
                                          const TimerOptions& options, Purpose purpose);

 private:
  std::unique_ptr<platform::Child> child_;
};

/// The whole life of the child, which is started as `aicf check --race-child`.
[[noreturn]] void run_race_child();

}  // namespace aicf::harness
