// How each kind of device times a run of launches.
#pragma once

#include <aicf/abi.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "harness/race/race.hpp"

namespace aicf::harness {

/// Seconds since any fixed moment. Tests inject one that their mock kernels advance.
using Clock = std::function<double()>;

/// Makes all the launches of a burst on a stream.
using Launcher = std::function<void(const Burst& burst, Stream stream)>;

class Stopwatch {
 public:
  virtual ~Stopwatch() = default;
  [[nodiscard]] virtual Stream stream() const = 0;
  /// Returns once all that was launched on the stream has finished.
  virtual void wait() = 0;
  /// Does now whatever can be done for a burst before it runs. `time` does so itself if need be.
  virtual void rehearse(const Burst& burst) = 0;
  /// Runs the bursts with no pause between them, and returns the seconds that each took in all.
  virtual std::vector<double> time(std::span<const Burst> bursts) = 0;
};

double steady_seconds();

std::unique_ptr<Stopwatch> make_cpu_stopwatch(Launcher launcher, Clock clock);

/// Replays each burst as a CUDA graph between two events. The GPU is current for as long as it
/// lives.
std::unique_ptr<Stopwatch> make_gpu_stopwatch(Launcher launcher);

}  // namespace aicf::harness
