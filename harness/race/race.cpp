#include "harness/race/race.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "harness/race/statistics.hpp"

namespace aicf::harness {
namespace {

constexpr std::array kSides{Side::contenders, Side::baseline};
constexpr double kShortestBurstSeconds = 400e-6;  // starting a burst costs about 1% of this
constexpr double kBurstsPerRace = 250;            // a longer race has longer bursts
constexpr double kLongestBurst = 10;              // times the usual one
constexpr double kMostLaunches = 4096;            // in one burst, and so in one graph
constexpr double kTrialNoiseSeconds = 20e-6;      // what one cold launch may cost beyond a warm one
constexpr double kHopelessAfterTrial = 3;
constexpr double kFarFaster = 10;
constexpr double kQuietSpread = 0.05;
constexpr double kTieMargin = 0.01;
constexpr double kQualifyingShare = 0.6;
constexpr size_t kFewestRounds = 3;
constexpr size_t kUsualRounds = 7;
constexpr size_t kMostRounds = 400;
constexpr double kOverrun = 5;  // times the budget that may be spent to reach kUsualRounds

using Field = std::vector<size_t>;                 // indices of competitors, ascending
using Timings = std::vector<std::vector<double>>;  // by competitor, then by round

/// How much slower than the leader a competitor may be, even in its better rounds, and stay in. It
/// is more while there are few rounds, and on a device that other work disturbs.
double tolerated_ratio(const Field& rivals, size_t leader, const Timings& timings) {
  const auto rounds = static_cast<double>(timings[leader].size());
  std::vector<double> spreads;
  for (const size_t rival : rivals) {
    if (rival != leader) spreads.push_back(spread(paired_ratios(timings[rival], timings[leader])));
  }
  const double noise = median(spreads);
  if (rounds < (noise < kQuietSpread ? 2 : 5)) return std::numeric_limits<double>::infinity();
  return 1.02 + 1.2 / (rounds * rounds) + 4 * noise / rounds;
}

size_t leader_of(const Field& field, const Timings& timings) {
  const size_t pace = std::ranges::min(field, {}, [&](size_t i) { return median(timings[i]); });
  return std::ranges::min(
      field, {}, [&](size_t i) { return median(paired_ratios(timings[i], timings[pace])); });
}

size_t earliest_tied(const Field& field, const Timings& timings) {
  const size_t leader = leader_of(field, timings);
  return *std::ranges::find_if(field, [&](size_t competitor) {
    const std::vector<double> ratios = paired_ratios(timings[competitor], timings[leader]);
    return median(ratios) <= 1 + kTieMargin + 2 * median_error(ratios);
  });
}

class Race {
 public:
  Race(std::span<const Competitor> competitors, Track& track, const Rules& rules)
      : competitors_(competitors),
        track_(track),
        rules_(rules),
        random_(rules.seed),
        trials_(competitors.size()),
        launches_(competitors.size(), 1) {
    result_.standings.resize(competitors.size());
  }

  RaceResult run() {
    // Others may have been dropped or skipped for one who is then disqualified, so all start again.
    for (;;) {
      try {
        hold_trials();
        hold_race();
        return result_;
      } catch (const Disqualified& fault) {
        trials_[fault.competitor].reset();
        result_.standings[fault.competitor] = {.outcome = fault.outcome, .reason = fault.what()};
      }
    }
  }

 private:
  [[nodiscard]] Field on_side(Field field, Side side) const {
    std::erase_if(field, [&](size_t competitor) { return competitors_[competitor].side != side; });
    return field;
  }

  [[nodiscard]] std::optional<double> best_trial(Side side) const {
    std::optional<double> best;
    for (size_t i = 0; i < competitors_.size(); ++i) {
      if (competitors_[i].side == side && trials_[i] && (!best || trials_[i] < best)) {
        best = trials_[i];
      }
    }
    return best;
  }

  [[nodiscard]] bool hopeless(size_t competitor) const {
    return *trials_[competitor] >
           kHopelessAfterTrial * *best_trial(competitors_[competitor].side) + kTrialNoiseSeconds;
  }

  void hold_trials() {
    for (size_t i = 0; i < competitors_.size(); ++i) {
      Standing& standing = result_.standings[i];
      if (trials_[i] || standing.outcome != Outcome::skipped) continue;
      const std::optional<double> best = best_trial(competitors_[i].side);
      if (best && competitors_[i].feared_seconds > std::max(rules_.seconds, kFarFaster * *best)) {
        standing.reason = "a fallback, on a problem too large for it in the time allowed";
        continue;
      }
      trials_[i] = track_.time_and_verify({i, 1});
      // A first launch may load code or touch fresh memory. Where it is cheap, look again.
      if (*trials_[i] < kShortestBurstSeconds ||
          (hopeless(i) && *trials_[i] < rules_.seconds / 2)) {
        trials_[i] = std::min(*trials_[i], track_.time(std::array{Burst{i, 1}}).front());
      }
    }
  }

  /// Whole rotations, and as many for the slow as for the fast, so that what it costs to start a
  /// burst weighs the same on each. Only those that would take too long get fewer.
  [[nodiscard]] int64_t launches_for(size_t competitor, double pace) const {
    const auto rotation = static_cast<double>(track_.rotation(competitor));
    const double burst = std::max(kShortestBurstSeconds, rules_.seconds / kBurstsPerRace);
    const double wanted = std::ceil(burst / pace / rotation) * rotation;
    double affordable =
        std::min(kMostLaunches, std::floor(kLongestBurst * burst / *trials_[competitor]));
    if (affordable >= rotation) affordable -= std::fmod(affordable, rotation);
    return static_cast<int64_t>(std::max(1.0, std::min(wanted, affordable)));
  }

  Field enter_qualifying() {
    Field field;
    double pace = std::numeric_limits<double>::infinity();
    for (size_t i = 0; i < competitors_.size(); ++i) {
      if (!trials_[i]) continue;
      result_.standings[i] = {Outcome::dropped, *trials_[i], 0, 1, {}};
      pace = std::min(pace, *trials_[i]);
      if (!hopeless(i)) field.push_back(i);
    }
    for (const size_t competitor : field) launches_[competitor] = launches_for(competitor, pace);
    return field;
  }

  /// Runs each of the field once, in a new order. Returns the time that this took.
  double hold_round(const Field& field, Timings& timings) {
    std::vector<Burst> bursts;
    for (const size_t competitor : field) bursts.push_back({competitor, launches_[competitor]});
    std::ranges::shuffle(bursts, random_);
    const std::vector<double> times = track_.time(bursts);
    double spent = 0;
    for (size_t i = 0; i < bursts.size(); ++i) {
      timings[bursts[i].competitor].push_back(times[i]);
      spent += times[i] * static_cast<double>(bursts[i].launches);
    }
    return spent;
  }

  [[nodiscard]] static bool goes_on(size_t rounds, double spent, double budget) {
    if (rounds >= kMostRounds) return false;
    return rounds < kFewestRounds || spent < (rounds < kUsualRounds ? kOverrun : 1) * budget;
  }

  /// Returns whether a side still has a choice to make.
  bool drop_stragglers(Field& field, const Timings& timings) const {
    bool undecided = false;
    for (const Side side : kSides) {
      const Field rivals = on_side(field, side);
      if (rivals.size() < 2) continue;
      const size_t leader = leader_of(rivals, timings);
      const double tolerated = tolerated_ratio(rivals, leader, timings);
      const size_t dropped = std::erase_if(field, [&](size_t i) {
        return competitors_[i].side == side &&
               quantile(paired_ratios(timings[i], timings[leader]), 0.2) > tolerated;
      });
      undecided = undecided || rivals.size() - dropped > 1;
    }
    return undecided;
  }

  Timings hold_qualifying(Field& field) {
    Timings timings(competitors_.size());
    double spent = 0;
    size_t rounds = 0;
    do {
      spent += hold_round(field, timings);
    } while (drop_stragglers(field, timings) &&
             goes_on(++rounds, spent, rules_.seconds * kQualifyingShare));
    return timings;
  }

  [[nodiscard]] Field finalists_of(const Field& field, const Timings& qualifying) const {
    Field finalists = field;
    std::erase_if(finalists, [&](size_t i) {
      const Field rivals = on_side(field, competitors_[i].side);
      const bool wins_ties = rules_.ties_go_to_earliest &&
                             (i == rivals.front() || i == earliest_tied(rivals, qualifying));
      return !competitors_[i].followed && !wins_ties && i != leader_of(rivals, qualifying);
    });
    return finalists;
  }

  /// The best of many was partly lucky, so the times that are reported come from fresh rounds.
  Timings hold_final(const Field& finalists) {
    Timings timings(competitors_.size());
    double spent = 0;
    for (size_t rounds = 0; goes_on(rounds, spent, rules_.seconds * (1 - kQualifyingShare));
         ++rounds) {
      spent += hold_round(finalists, timings);
    }
    return timings;
  }

  /// The device's speed drifts between rounds. Those who left before the final are placed by how
  /// they did beside the leader in the same rounds, so that all times can be compared.
  void place(Side side, const Field& field, const Timings& qualifying, const Timings& final) {
    Field rivals = on_side(field, side);
    if (rivals.empty()) return;
    const size_t leader = leader_of(rivals, qualifying);
    const double leader_seconds = median(final[leader]);
    for (size_t i = 0; i < competitors_.size(); ++i) {
      if (competitors_[i].side != side || qualifying[i].empty()) continue;
      const bool finalist = !final[i].empty();
      const std::vector<double>& times = finalist ? final[i] : qualifying[i];
      result_.standings[i] = {
          std::ranges::binary_search(rivals, i) ? Outcome::slower : Outcome::dropped,
          finalist ? median(times)
                   : leader_seconds * median(paired_ratios(times, qualifying[leader])),
          spread(times),
          times.size(),
          {}};
    }
    std::erase_if(rivals, [&](size_t i) { return final[i].empty(); });
    const size_t winner = rules_.ties_go_to_earliest ? earliest_tied(rivals, final) : leader;
    result_.standings[winner].outcome = Outcome::won;
    result_.winners.at(static_cast<size_t>(side)) = winner;
  }

  void hold_race() {
    Field field = enter_qualifying();
    if (field.empty()) return;
    const Timings qualifying = hold_qualifying(field);
    const Timings final = hold_final(finalists_of(field, qualifying));
    for (const size_t competitor : field)
      track_.time_and_verify({competitor, launches_[competitor]});
    for (const Side side : kSides) place(side, field, qualifying, final);
  }

  std::span<const Competitor> competitors_;
  Track& track_;
  Rules rules_;
  std::mt19937_64 random_;
  std::vector<std::optional<double>> trials_;  // of those that were right so far
  std::vector<int64_t> launches_;
  RaceResult result_;
};

}  // namespace

RaceResult race(std::span<const Competitor> competitors, Track& track, const Rules& rules) {
  return Race(competitors, track, rules).run();
}

}  // namespace aicf::harness
