#include "harness/race/timer.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <map>

#include "harness/race/operands.hpp"
#include "harness/race/statistics.hpp"
#include "platform/cuda/driver.hpp"

namespace aicf::harness {
namespace {

constexpr double kShortestTime = 1e-12;  // a coarse clock may not have moved at all
// The launches whose host time is taken are too few to fill the GPU's queue, which would block.
constexpr double kFewestHostLaunches = 5;
constexpr double kMostHostLaunches = 64;
constexpr double kHostLaunchesSeconds = 2e-3;

/// Roughly what a kernel takes that was written with no care for speed.
double careless_seconds(const core::Problem& problem) {
  return problem.device().is_gpu() ? problem.flops() / 500e9 + problem.bytes() / 5e9
                                   : problem.flops() / 2e9 + problem.bytes() / 0.5e9;
}

class DeviceTrack : public Track {
 public:
  DeviceTrack(std::span<const Runner> runners, const TimerOptions& options,
              uint64_t workspace_limit, Purpose purpose, WorkSink on_work)
      : runners_(runners),
        on_work_(std::move(on_work)),
        clock_(options.clock),
        launches_directly_(purpose == Purpose::reporting &&
                           runners.front().problem->device().is_gpu()),
        workspace_limit_(workspace_limit),
        memory_(Memory::of(runners.front().problem->device().id())),
        ready_(runners.size()),
        overheads_(runners.size()) {
    for (const Runner& runner : runners) {
      operands_.try_emplace(runner.problem, *runner.problem, options.seed,
                            Operands::copies_past_cache(*runner.problem));
    }
    const Launcher launcher = [this](const Burst& burst, Stream stream) { launch(burst, stream); };
    stopwatch_ = runners.front().problem->device().is_gpu()
                     ? make_gpu_stopwatch(launcher)
                     : make_cpu_stopwatch(launcher, options.clock);
  }

  [[nodiscard]] int64_t rotation(size_t competitor) const override {
    return static_cast<int64_t>(operands_.at(runners_[competitor].problem).data().copies());
  }

  std::vector<double> time(std::span<const Burst> bursts) override {
    announce(bursts);
    std::vector<double> seconds;
    try {
      seconds = stopwatch_->time(bursts);
    } catch (const base::Error& error) {
      lose_device(bursts, error);
    }
    for (size_t i = 0; i < bursts.size(); ++i) {
      seconds[i] = std::max(kShortestTime, seconds[i] / static_cast<double>(bursts[i].launches));
    }
    return seconds;
  }

  double time_and_verify(const Burst& wanted) override {
    const Runner& runner = runners_[wanted.competitor];
    Operands& operands = operands_.at(runner.problem);
    Burst burst = wanted;
    if (operands.updates_in_place()) {  // the reference knows one application only
      burst.launches = std::min(burst.launches, rotation(burst.competitor));
    }
    const auto copy = static_cast<size_t>((burst.launches - 1) % rotation(burst.competitor));
    announce({&burst, 1});
    prepare(burst.competitor);
    std::optional<double>& first_call = overheads_[burst.competitor].first_call;
    if (launches_directly_ && !first_call) first_call = time_whole_call(burst.competitor);
    // Before the poison, so that work which escapes the capture to another stream does not count.
    stopwatch_->rehearse(burst);

    const Stream stream = stopwatch_->stream();
    double seconds = 0;
    std::optional<std::string> stray;
    const auto attempt = [&]() -> std::optional<std::string> {
      operands.data().reset(copy, stream);
      seconds = time({&burst, 1}).front();
      if (!first_call) first_call = seconds;  // on the CPU, the trial is that very call
      stray = operands.data().find_stray_write(copy, stream);
      if (stray) return "it wrote outside " + *stray;
      if (!formats::has_reference(runner.problem->op().descriptor())) return std::nullopt;
      const auto mismatch =
          operands.data().verify(copy, runner.variant->descriptor().precision, stream);
      return mismatch ? std::optional(mismatch->describe()) : std::nullopt;
    };
    std::optional<std::string> fault = attempt();
    if (fault && (operands.repair(copy, stream) || stray)) {
      // Someone wrote where it must not. If it was this variant, its second run will show it.
      fault = attempt();
      if (!fault) fault = attempt();
      if (fault) operands.data().restore(stream);
    }
    if (fault) throw Disqualified(burst.competitor, Outcome::wrong, *fault);
    return seconds;
  }

  /// For a competitor whose race is over.
  Overheads overheads_of(size_t competitor, const Standing& standing) {
    Overheads overheads = overheads_[competitor];
    if (standing.seconds == 0) return {.compile = overheads.compile};
    if (launches_directly_ && standing.outcome != Outcome::dropped) {
      overheads.host = time_enqueuing(competitor, standing.seconds);
    }
    return overheads;
  }

 private:
  struct Ready {
    std::unique_ptr<core::Prepared> prepared;
    Allocation workspace;
  };

  void announce(std::span<const Burst> bursts) const {
    if (!on_work_) return;
    std::vector<size_t> competitors;
    for (const Burst& burst : bursts) competitors.push_back(burst.competitor);
    on_work_(std::move(competitors));
  }

  /// The GPU's context is lost, so the race cannot go on.
  [[noreturn]] void lose_device(std::span<const Burst> bursts, const base::Error& error) const {
    std::string ids;
    for (const Burst& burst : bursts) {
      ids += (ids.empty() ? "" : " or ") + runners_[burst.competitor].variant->id();
    }
    throw DeviceLost(fmt::format("{} failed on the device: {}", ids, error.what()));
  }

  void wait_for(const Burst& burst) {
    try {
      stopwatch_->wait();
    } catch (const base::Error& error) {
      lose_device({&burst, 1}, error);
    }
  }

  double time_whole_call(size_t competitor) {
    const Burst one{competitor, 1};
    wait_for(one);
    const double start = clock_();
    launch(one, stopwatch_->stream());
    wait_for(one);
    return clock_() - start;
  }

  std::optional<double> time_enqueuing(size_t competitor, double device_seconds) {
    const Burst one{competitor, 1};
    announce({&one, 1});
    std::vector<double> seconds(static_cast<size_t>(
        std::clamp(kHostLaunchesSeconds / device_seconds, kFewestHostLaunches, kMostHostLaunches)));
    try {
      for (double& taken : seconds) {
        const double start = clock_();
        launch(one, stopwatch_->stream());
        taken = clock_() - start;
      }
    } catch (const Disqualified&) {  // its race stands, but it has no such time
      seconds.clear();
    }
    wait_for(one);
    return seconds.empty() ? std::nullopt : std::optional(median(seconds));
  }

  void prepare(size_t competitor) {
    Ready& ready = ready_[competitor];
    if (ready.prepared) return;
    try {
      const Runner& runner = runners_[competitor];
      const double start = clock_();
      auto prepared = std::make_unique<core::Prepared>(*runner.variant, *runner.problem);
      overheads_[competitor].compile = clock_() - start;
      ready = {.prepared = nullptr, .workspace = workspace_of(prepared->workspace_size())};
      ready.prepared = std::move(prepared);
    } catch (const base::Error& error) {
      const bool declined = error.status() == AICF_NOT_IMPLEMENTED;
      throw Disqualified(competitor, declined ? Outcome::declined : Outcome::failed, error.what());
    }
  }

  /// Bursts run one at a time, so all share the largest workspace so far.
  Allocation workspace_of(uint64_t size) {
    if (size > workspace_limit_) {
      throw base::Error(AICF_ERROR,
                        fmt::format("it needs {} bytes of workspace, and the limit is {}", size,
                                    workspace_limit_));
    }
    if (size > workspace_size_) {
      workspace_ = memory_->allocate(size);
      workspace_size_ = size;
    }
    return workspace_;
  }

  void launch(const Burst& burst, Stream stream) {
    const Ready& ready = ready_[burst.competitor];
    const Operands& operands = operands_.at(runners_[burst.competitor].problem);
    try {
      size_t copy = 0;
      for (int64_t launched = 0; launched < burst.launches; ++launched) {
        AicfCall call = operands.call(copy);
        call.workspace = ready.workspace.get();
        call.workspace_size = ready.prepared->workspace_size();
        call.stream = stream;
        ready.prepared->launch(call);
        if (++copy == operands.data().copies()) copy = 0;
      }
    } catch (const base::Error& error) {
      throw Disqualified(burst.competitor, Outcome::failed, error.what());
    }
  }

  std::span<const Runner> runners_;
  WorkSink on_work_;
  Clock clock_;
  bool launches_directly_;  // outside the stopwatch's graphs, to see what a caller would
  uint64_t workspace_limit_;
  std::unique_ptr<Memory> memory_;
  std::map<const core::Problem*, Operands> operands_;
  Allocation workspace_;
  uint64_t workspace_size_ = 0;
  std::vector<Ready> ready_;
  std::vector<Overheads> overheads_;
  std::unique_ptr<Stopwatch> stopwatch_;  // its graphs end before all that they use
};

}  // namespace

void validate(const TimerOptions& options) {
  if (!(options.seconds > 0 && options.seconds <= 3600)) {
    throw base::Error(AICF_INVALID_ARGUMENT,
                      fmt::format("the seconds for a race must be above 0 and at most 3600, not {}",
                                  options.seconds));
  }
}

std::vector<Runner> runners_for(const core::Registry& registry, const core::Problem& problem) {
  std::vector<Runner> runners;
  for (const core::LoadedVariant* variant : registry.variants_of(problem.op())) {
    if (!variant->settings().enabled) continue;
    if (const core::Fit fit = variant->fit(problem)) {
      const bool fallback = fit.priority < AICF_PRIORITY_GENERIC;
      runners.push_back({variant,
                         &problem,
                         fit.priority,
                         {.feared_seconds = fallback ? careless_seconds(problem) : 0}});
    }
  }
  std::ranges::sort(runners, [](const Runner& a, const Runner& b) {
    return a.priority != b.priority ? a.priority > b.priority : a.variant->id() < b.variant->id();
  });
  return runners;
}

RaceResult race_here(std::span<const Runner> runners, const TimerOptions& options,
                     uint64_t workspace_limit, Purpose purpose, const WorkSink& on_work) {
  const core::Device& device = runners.front().problem->device();
  const core::DeviceScope scope(device);
  std::optional<platform::cuda::RelaxedCapture> leave_other_captures_alone;
  if (device.is_gpu()) leave_other_captures_alone.emplace();

  std::vector<Competitor> competitors;
  for (const Runner& runner : runners) competitors.push_back(runner.competitor);
  DeviceTrack track(runners, options, workspace_limit, purpose, on_work);
  RaceResult result =
      race(competitors, track, {options.seconds, purpose == Purpose::choosing, options.seed});
  for (size_t i = 0; purpose == Purpose::reporting && i < runners.size(); ++i) {
    result.standings[i].overheads = track.overheads_of(i, result.standings[i]);
  }
  return result;
}

}  // namespace aicf::harness
