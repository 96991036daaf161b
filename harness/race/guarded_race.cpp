#include "harness/race/guarded_race.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>

#include "core/gate/build.hpp"
#include "harness/race/race_child.hpp"

namespace aicf::harness {
namespace {

bool is_foreign(const Runner& runner) { return core::is_foreign(runner.variant->plugin()); }

bool is_linked_in(const Runner& runner) {
  const auto& of_op = runner.problem->op().plugin();
  return runner.variant->plugin().library()->is_linked_in() ||
         (of_op != nullptr && of_op->library()->is_linked_in());
}

class GuardedRace {
 public:
  GuardedRace(const core::Context& context, std::span<const Runner> runners,
              const TimerOptions& options, Purpose purpose)
      : context_(context), runners_(runners), options_(options), purpose_(purpose) {
    result_.standings.resize(runners.size());
    for (size_t runner = 0; runner < runners.size(); ++runner) {
      const std::string bar =
          context.bar_on(*runners[runner].variant, runners[runner].problem->device());
      field_.push_back(runner);
      if (!bar.empty()) exclude(runner, Outcome::barred, "it " + bar);
    }
  }

  // Others may have been dropped for one who is then excluded, so all start again.
  RaceResult run() {
    while (!field_.empty()) {
      result_.winners = {};
      const std::variant<RaceResult, RaceCrash> ending = hold(field_);
      if (const auto* crash = std::get_if<RaceCrash>(&ending)) {
        investigate(*crash);
        continue;
      }
      take(std::get<RaceResult>(ending));
      if (winner_may_serve()) return result_;
    }
    result_.winners = {};
    return result_;
  }

 private:
  using Field = std::vector<size_t>;

  std::variant<RaceResult, RaceCrash> hold(const Field& field) {
    std::vector<Runner> runners;
    for (const size_t runner : field) runners.push_back(runners_[runner]);
    if (options_.child && context_.gate_level() != loader::GateLevel::kOff &&
        std::ranges::any_of(runners, is_foreign) && std::ranges::none_of(runners, is_linked_in)) {
      return options_.child->race(context_, runners, options_, purpose_);
    }
    return race_here(runners, options_, context_.policy().workspace_limit, purpose_);
  }

  void exclude(size_t runner, Outcome outcome, std::string reason) {
    result_.standings[runner] = {.outcome = outcome, .reason = std::move(reason)};
    std::erase(field_, runner);
  }

  void bar(size_t runner, const std::string& reason) {
    const core::Problem& problem = *runners_[runner].problem;
    context_.bar(*runners_[runner].variant, problem,
                 reason + ", in a race on " + to_string(problem.spec()));
  }

  void take(const RaceResult& race) {
    const Field field = field_;
    for (size_t side = 0; side < race.winners.size(); ++side) {
      if (const auto winner = race.winners.at(side)) result_.winners.at(side) = field[*winner];
    }
    for (size_t place = 0; place < field.size(); ++place) {
      const Standing& standing = result_.standings[field[place]] = race.standings[place];
      if (standing.outcome != Outcome::wrong) continue;
      bar(field[place], standing.reason);
      std::erase(field_, field[place]);
    }
  }

  bool winner_may_serve() {
    const std::optional<size_t> winner = result_.winner(Side::contenders);
    if (!winner) return true;
    const Runner& runner = runners_[*winner];
    const std::string objection = context_.objection_to(*runner.variant, *runner.problem);
    if (objection.empty()) return true;
    const bool is_barred = !context_.bar_on(*runner.variant, runner.problem->device()).empty();
    exclude(*winner, is_barred ? Outcome::wrong : Outcome::failed, "it " + objection);
    return false;
  }

  /// One kernel may die of what another did, so only a death in a race of its own is proof.
  void investigate(const RaceCrash& crash) {
    Field suspects;
    for (const size_t place : crash.suspects) suspects.push_back(field_.at(place));
    Field foreign = field_;
    std::erase_if(foreign, [&](size_t runner) { return !is_foreign(runners_[runner]); });
    Field at_work = foreign;
    std::erase_if(at_work, [&](size_t one) { return std::ranges::count(suspects, one) == 0; });

    Field order = foreign;
    std::ranges::stable_partition(order,
                                  [&](size_t one) { return std::ranges::count(at_work, one); });
    for (const size_t runner : order) {
      const std::variant<RaceResult, RaceCrash> alone = hold({runner});
      if (const auto* again = std::get_if<RaceCrash>(&alone)) {
        if (!again->suspects.empty()) bar(runner, "it " + again->what);
        return exclude(runner, Outcome::crashed, "it " + again->what);
      }
      const Standing& standing = std::get<RaceResult>(alone).standings[0];
      if (standing.outcome == Outcome::wrong) {
        bar(runner, standing.reason);
        return exclude(runner, Outcome::wrong, standing.reason);
      }
    }
    for (const size_t runner : at_work.empty() ? foreign : at_work) {
      exclude(runner, Outcome::crashed, "a race with it " + crash.what + ", but not one alone");
    }
  }

  const core::Context& context_;
  std::span<const Runner> runners_;
  const TimerOptions& options_;
  Purpose purpose_;
  Field field_;  // those that are not excluded
  RaceResult result_;
};

}  // namespace

RaceResult time_runners(const core::Context& context, std::span<const Runner> runners,
                        const TimerOptions& options, Purpose purpose) {
  return GuardedRace(context, runners, options, purpose).run();
}

}  // namespace aicf::harness
