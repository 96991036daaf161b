// The one timer behind `aicf bench`, `aicf tune` and the benchmark programs.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/api/context.hpp"
#include "harness/race/race.hpp"
#include "harness/race/stopwatch.hpp"

namespace aicf::harness {

class RaceChild;
std::shared_ptr<RaceChild> new_child();

struct TimerOptions {
  double seconds = Rules().seconds;  ///< for each problem; see Rules
  uint64_t seed = 0;                 ///< of the inputs and the shuffles
  Clock clock = steady_seconds;      ///< for all that the host times
  /// Copies of the options share it. Null: all races are held in this process.
  std::shared_ptr<RaceChild> child = new_child();
};

/// Throws INVALID_ARGUMENT unless `seconds` is above 0 and at most an hour.
void validate(const TimerOptions& options);

/// A kernel brought the GPU's context down, so this process can time nothing more.
class DeviceLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A variant on a problem that it fits.
struct Runner {
  const core::LoadedVariant* variant = nullptr;
  const core::Problem* problem = nullptr;
  AicfPriority priority = AICF_UNSUPPORTED;
  Competitor competitor{};
};

/// The enabled variants that fit, by falling priority and then by id.
std::vector<Runner> runners_for(const core::Registry& registry, const core::Problem& problem);

enum class Purpose {
  choosing,  ///< of runners that tie, the earliest wins
  reporting  ///< the lowest time wins, and Overheads are measured too
};

/// Told the indices of the runners whose code is about to run.
using WorkSink = std::function<void(std::vector<size_t>)>;

/// Races runners whose problems are all on one device, in buffers and a stream of its own. Those on
/// one problem share its operands. Results are verified if the op has a reference.
RaceResult race_here(std::span<const Runner> runners, const TimerOptions& options,
                     uint64_t workspace_limit, Purpose purpose, const WorkSink& on_work = {});

}  // namespace aicf::harness
