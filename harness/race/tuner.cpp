#include "harness/race/tuner.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>

#include "harness/race/bench.hpp"
#include "harness/race/guarded_race.hpp"

namespace aicf::harness {
namespace {

/// Those that dispatch could pick by their time.
std::vector<Runner> candidates_for(const core::Context& context, const core::Registry& registry,
                                   const core::Problem& problem) {
  std::vector<Runner> runners = runners_for(registry, problem);
  std::erase_if(runners, [&](const Runner& runner) {
    return !runner.variant->is_precise() ||
           !context.bar_on(*runner.variant, problem.device()).empty();
  });
  const auto last_resort = [](const Runner& r) { return r.variant->settings().priority < 0; };
  if (!std::ranges::all_of(runners, last_resort)) std::erase_if(runners, last_resort);
  return runners;
}

/// What still holds of an earlier entry. A time is kept only for a candidate, so that a variant
/// which comes back is raced again. A wrong result is remembered until its variant changes.
std::vector<core::Timing> still_valid(const core::TuningEntry& earlier,
                                      const core::Registry& registry,
                                      std::span<const Runner> candidates, bool keep_times) {
  std::vector<core::Timing> timings = earlier.timings;
  std::erase_if(timings, [&](const core::Timing& timing) {
    const core::LoadedVariant* variant = registry.find_variant(timing.id);
    if (variant == nullptr) return !timing.wrong;
    if (!timing.is_current(*variant)) return true;
    return !timing.wrong &&
           !(keep_times && std::ranges::count(candidates, variant, &Runner::variant) != 0);
  });
  return timings;
}

/// The earlier winner if its time still holds, or else the fastest whose time does.
std::optional<core::Timing> incumbent_of(const core::TuningEntry& entry,
                                         const std::string& winner) {
  std::optional<core::Timing> best;
  for (const core::Timing& timing : entry.timings) {
    if (timing.time_us == 0) continue;
    if (timing.id == winner) return timing;
    if (!best || timing.time_us < best->time_us) best = timing;
  }
  return best;
}

/// The incumbent and all that the entry does not know. The earlier winner is first, so that it wins
/// a tie, also after it was rebuilt.
std::vector<Runner> to_race(std::vector<Runner> runners, const core::TuningEntry& entry,
                            const std::string& incumbent, const std::string& earlier_winner) {
  std::erase_if(runners, [&](const Runner& runner) {
    return runner.variant->id() != incumbent && entry.find(runner.variant->id()) != nullptr;
  });
  for (const std::string& id : {incumbent, earlier_winner}) {
    const auto found =
        std::ranges::find(runners, id, [](const Runner& r) { return r.variant->id(); });
    if (found != runners.end()) std::rotate(runners.begin(), found, found + 1);
  }
  return runners;
}

/// Times are multiplied by `scale`, which makes them comparable with those that the entry keeps.
void record(core::TuningEntry& entry, std::span<const Runner> runners, const RaceResult& result,
            double scale) {
  for (size_t i = 0; i < runners.size(); ++i) {
    const Standing& standing = result.standings[i];
    core::Timing timing = core::Timing::of(*runners[i].variant, standing.seconds * 1e6 * scale);
    timing.wrong = standing.outcome == Outcome::wrong;
    timing.note = standing.reason;
    std::erase_if(entry.timings, [&](const core::Timing& old) { return old.id == timing.id; });
    entry.timings.push_back(std::move(timing));
  }
  std::ranges::sort(entry.timings, {}, &core::Timing::id);
  const std::optional<size_t> winner = result.winner(Side::contenders);
  entry.winner = winner ? runners[*winner].variant->id() : "";
}

/// Races until the entry has a winner that has met its best rival, or every candidate is wrong.
void complete(TuneResult& tuned, const core::Context& context,
              const std::vector<Runner>& candidates, const TimerOptions& options) {
  core::TuningEntry& entry = tuned.entry;
  const auto forget_all_but_faults = [&] {
    std::erase_if(entry.timings, [](const core::Timing& timing) { return !timing.wrong; });
  };
  const std::optional<core::Timing> incumbent = incumbent_of(entry, tuned.previous_winner);
  if (!incumbent) forget_all_but_faults();
  const std::vector<Runner> runners =
      to_race(candidates, entry, incumbent ? incumbent->id : "", tuned.previous_winner);
  if (runners.empty()) return;
  if (runners.size() == 1 && incumbent && incumbent->id == tuned.previous_winner) {
    entry.winner = incumbent->id;
    return;
  }

  const RaceResult result = time_runners(context, runners, options, Purpose::choosing);
  tuned.raced = ranking(runners, result);
  if (!incumbent) return record(entry, runners, result, 1);
  const double seconds =
      std::ranges::find(tuned.raced, incumbent->id, &VariantResult::id)->standing.seconds;
  record(entry, runners, result, seconds > 0 ? incumbent->time_us / (seconds * 1e6) : 1);
  if (seconds == 0) {  // those that once lost to the incumbent are owed another race
    entry.winner.clear();
    forget_all_but_faults();
    complete(tuned, context, candidates, options);
  }
}

/// Whether its race had all these candidates as they are now, and its winner is among them.
bool stands_for(const core::TuningEntry& entry, std::span<const Runner> candidates) {
  const auto was_raced = [&](const Runner& runner) {
    const core::Timing* timing = entry.find(runner.variant->id());
    return timing != nullptr && timing->is_current(*runner.variant);
  };
  return std::ranges::all_of(candidates, was_raced) &&
         std::ranges::any_of(candidates,
                             [&](const Runner& one) { return one.variant->id() == entry.winner; });
}

/// The values that a problem's text states for its indices.
std::string statements_in(std::string_view problem) {
  std::string statements;
  for (const std::string_view word : base::split(problem, ' ')) {
    statements += word.substr(std::min(word.find('~'), word.size()));
  }
  return statements;
}

}  // namespace

void TuneResult::require_winner() const {
  if (!entry.winner.empty() || entry.timings.empty()) return;
  std::string message = "no variant gave a right result for " + entry.problem;
  for (const core::Timing& timing : entry.timings) {
    message += fmt::format("\n  {}  {}", timing.id, timing.note);
  }
  throw base::Error(AICF_ERROR, message);
}

TuneResult tune(const core::Context& context, const core::Problem& problem,
                const TuneOptions& options) {
  TuneResult tuned{.entry = core::TuningEntry::of(problem)};
  if (problem.is_empty()) return tuned;
  if (!formats::has_reference(problem.op().descriptor())) {
    throw base::Error(
        AICF_NOT_IMPLEMENTED,
        fmt::format("{} cannot be tuned: the op has no reference, so no variant can be "
                    "shown to be right",
                    problem.describe()));
  }
  const auto registry = context.registry();
  const std::vector<Runner> candidates = candidates_for(context, *registry, problem);
  if (candidates.empty()) {
    throw base::Error(AICF_NOT_IMPLEMENTED, context.explain(problem).refusal(problem));
  }

  if (const std::optional<core::TuningEntry> earlier = context.tuning().find(problem)) {
    const bool keep_times = !options.again &&
                            earlier->driver_version == tuned.entry.driver_version &&
                            statements_in(earlier->problem) == statements_in(tuned.entry.problem);
    tuned.entry.timings = still_valid(*earlier, *registry, candidates, keep_times);
    tuned.previous_winner = earlier->winner;
  } else if (!options.again) {
    for (core::TuningEntry& mate : context.tuning().bucket_mates(problem)) {
      if (stands_for(mate, candidates)) return {.entry = std::move(mate), .is_bucket_mate = true};
    }
  }
  complete(tuned, context, candidates, options.timer);
  if (!tuned.raced.empty()) tuned.stored = context.tuning().store(tuned.entry);
  return tuned;
}

}  // namespace aicf::harness
