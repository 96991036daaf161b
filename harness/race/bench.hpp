// Races the variants of a problem against a baseline.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/race/report.hpp"
#include "harness/race/timer.hpp"

namespace aicf::harness {

constexpr std::string_view kNoBaseline = "none";

struct BenchOptions {
  /// A plugin's name, or kNoBaseline. Empty: the vendor's library if it has a variant for the
  /// problem, and otherwise a plain sweep of as many bytes.
  std::string baseline{};
  /// Globs of ids, or plugins' names. If there are any, only variants that match one contend.
  std::vector<std::string> only{};
  TimerOptions timer{};
};

/// Throws INVALID_ARGUMENT, with the nearest name, if the options name what is not loaded.
void validate(const BenchOptions& options, const core::Registry& registry);

/// A problem that nothing runs, or runs rightly, is reported in the result and not thrown.
CaseResult bench(const core::Context& context, const core::Problem& problem,
                 const BenchOptions& options);

/// The same for runners that the caller has lined up, of which one at least is a contender.
CaseResult bench_runners(const core::Context& context, const core::Problem& problem,
                         std::span<const Runner> runners, const TimerOptions& timer);

/// Bytes a second in a large plain sweep of the device's memory; 0 without the bandwidth plugin.
double sweep_rate(const core::Context& context, const core::Device& device,
                  const TimerOptions& options);

/// Pairs each runner with its standing: the fastest first, and those without a time last.
std::vector<VariantResult> ranking(std::span<const Runner> runners, const RaceResult& result);

}  // namespace aicf::harness
