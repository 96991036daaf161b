#include "core/gate/examiner.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>

#include "loader/locations.hpp"
#include "platform/child.hpp"

namespace aicf::core {
namespace {

using Outcome = GateVerdict::Outcome;
using Seconds = platform::ChildCommand::Seconds;

/// Loading may take this many time limits, if the plugin logs its progress.
constexpr double kMostLoadingSteps = 10;
/// The checker's own children have the time limit. This bounds the checking of one variant.
constexpr double kMostCheckingSteps = 30;
/// A machine on which doing nothing takes this share of the time limit is busy.
constexpr double kShareForControl = 0.5;

/// A child that cannot be started, or is ended from outside, throws.
platform::ChildEnd run(const GateRequest& request, platform::ChildCommand command,
                       const std::function<void(GateVerdict)>& on_verdict) {
  command.arguments = command_for(request).arguments;
  command.quiet = true;
  const platform::ChildEnd end = run_child(command, [&](std::string_view line) {
    if (std::optional<GateVerdict> verdict = parse_verdict(line)) on_verdict(std::move(*verdict));
  });
  if (end.killed_from_outside()) {
    throw base::Error(AICF_ERROR, "the child process was killed, as for lack of memory");
  }
  return end;
}

GateVerdict undecided(std::string reason) { return {.reason = std::move(reason)}; }

}  // namespace

Examiner::Examiner(GateRequest request, std::function<bool()> cancelled)
    : request_(std::move(request)), cancelled_(std::move(cancelled)) {}

GateVerdict Examiner::open_library() const try {
  const Seconds limit(request_.timeout);
  std::optional<GateVerdict> last;
  const platform::ChildEnd end =
      run(request_,
          {.arguments = {},
           .patience = limit,
           .time_limit = kMostLoadingSteps * limit,
           .cancelled = cancelled_},
          [&](GateVerdict verdict) {
            if (last)
              verdict.sources.insert(verdict.sources.begin(), last->sources.begin(),
                                     last->sources.end());
            last = std::move(verdict);
          });
  if (!last || end.kind == platform::ChildEnd::Kind::cancelled) {
    return undecided(fmt::format("{} {}", loader::command_path(), end.describe()));
  }
  if (last->outcome != Outcome::kUndecided) return *last;

  last->outcome = Outcome::kFailed;
  last->reason += " " + end.describe();
  if (end.kind == platform::ChildEnd::Kind::timed_out) {
    last->hung_for = request_.timeout;
    last->reason += fmt::format(" within {:g} s", request_.timeout);
  }
  weigh(*last);
  return *last;
} catch (const base::Error& error) {
  return undecided(error.what());
}

std::vector<GateVerdict> Examiner::check_variants(
    const std::function<bool(const GateVerdict&)>& settles) const {
  std::vector<GateVerdict> verdicts;
  bool settled = false;
  const auto take = [&](GateVerdict verdict) {
    weigh(verdict);
    settled = settled || settles(verdict);
    std::erase_if(verdicts, [&](const GateVerdict& other) { return other.name == verdict.name; });
    verdicts.push_back(std::move(verdict));
  };
  try {
    const platform::ChildEnd end =
        run(request_,
            {.arguments = {},
             .patience = Seconds(kMostCheckingSteps * request_.timeout),
             .cancelled = [&] { return settled || (cancelled_ && cancelled_()); }},
            take);
    if (settled || (end.clean() && verdicts.size() == request_.variants.size())) return verdicts;
    return {undecided("the checker " + end.describe())};
  } catch (const base::Error& error) {
    return {undecided(error.what())};
  }
}

void Examiner::weigh(GateVerdict& verdict) const try {
  if (verdict.outcome != Outcome::kFailed) return;
  std::string trouble = "the machine is too busy to tell whether that is its fault";
  bool is_well = false;
  const platform::ChildEnd end = run({.task = GateTask::kControl, .device = request_.device},
                                     {.arguments = {},
                                      .time_limit = Seconds(kShareForControl * request_.timeout),
                                      .cancelled = cancelled_},
                                     [&](const GateVerdict& control) {
                                       is_well = control.outcome == Outcome::kPassed;
                                       if (!is_well) trouble = control.reason;
                                     });
  if (is_well && end.clean()) return;
  verdict.outcome = Outcome::kUndecided;
  verdict.reason += ", but " + trouble;
} catch (const base::Error& error) {
  verdict.outcome = Outcome::kUndecided;
  verdict.reason += std::string(", but ") + error.what();
}

}  // namespace aicf::core
