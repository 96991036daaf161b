// The rules of a race, on a simulated device.
#include "harness/race/race.hpp"

#include <doctest/doctest.h>

#include <functional>
#include <random>
#include <set>

#include "harness/race/statistics.hpp"

namespace {

using namespace aicf::harness;
using doctest::Approx;

constexpr double kMicrosecond = 1e-6;
constexpr Competitor kContender{};
constexpr Competitor kBaseline{.side = Side::baseline};

class SimulatedTrack : public Track {
 public:
  explicit SimulatedTrack(std::vector<double> times)
      : microseconds(std::move(times)), launches(microseconds.size()) {}

  [[nodiscard]] int64_t rotation(size_t /*competitor*/) const override { return copies; }

  std::vector<double> time(std::span<const Burst> bursts) override {
    std::vector<double> times;
    for (const Burst& burst : bursts) times.push_back(run(burst));
    rounds.emplace_back(bursts.begin(), bursts.end());
    return times;
  }

  double time_and_verify(const Burst& burst) override {
    const double seconds = run(burst);
    if (is_wrong(burst.competitor))
      throw Disqualified(burst.competitor, Outcome::wrong, "off by one");
    return seconds;
  }

  std::vector<double> microseconds;
  std::vector<int64_t> launches;
  std::vector<std::vector<Burst>> rounds;
  double now = 0;
  int64_t copies = 1;
  std::function<double(size_t)> slowdown = [](size_t) { return 1.0; };
  std::function<bool(size_t)> is_wrong = [](size_t) { return false; };

 private:
  double run(const Burst& burst) {
    const double seconds =
        microseconds[burst.competitor] * kMicrosecond * slowdown(burst.competitor);
    now += seconds * static_cast<double>(burst.launches);
    launches[burst.competitor] += burst.launches;
    return seconds;
  }
};

std::function<double(size_t)> noise(double sigma, uint64_t seed) {
  return [random = std::mt19937_64(seed),
          normal = std::normal_distribution(1.0, sigma)](size_t) mutable { return normal(random); };
}

RaceResult race_all(SimulatedTrack& track, const Rules& rules = {}) {
  return race(std::vector(track.microseconds.size(), kContender), track, rules);
}

double speedup(const RaceResult& result) {
  return result.standings[*result.winner(Side::baseline)].seconds /
         result.standings[*result.winner(Side::contenders)].seconds;
}

}  // namespace

TEST_CASE("the median and the spread ignore an outlier") {
  CHECK(median({3, 1, 1000, 2, 4}) == 3);
  CHECK(median({1, 2, 3, 4}) == 2.5);
  CHECK(spread({9, 10, 10, 11, 1000}) == Approx(0.1));
  CHECK(geometric_mean(std::array{2.0, 8.0}) == Approx(4));
}

TEST_CASE("each side has its own winner, however far behind it is") {
  SimulatedTrack track({12, 10, 900, 800});
  const RaceResult result =
      race(std::array{kContender, kContender, kBaseline, kBaseline}, track, {});
  CHECK(result.winner(Side::contenders) == 1);
  CHECK(result.winner(Side::baseline) == 3);
  CHECK(speedup(result) == Approx(80));
}

TEST_CASE("the order changes from round to round, and all get the same whole rotations") {
  SimulatedTrack track({10, 10.1, 10.1, 10.1});
  track.copies = 7;
  race_all(track);
  std::set<size_t> first_to_run;
  for (const auto& round : track.rounds) {
    if (round.size() < 4) continue;
    first_to_run.insert(round.front().competitor);
    for (const Burst& burst : round) CHECK(burst.launches == 42);
  }
  CHECK(first_to_run.size() == 4);
}

TEST_CASE("a device that throttles favours nobody, and all times stay comparable") {
  SimulatedTrack track({101, 100, 150, 110});
  track.slowdown = [&](size_t) { return 1 + 2 * track.now; };
  const RaceResult result =
      race(std::array{kContender, kContender, kContender, kBaseline}, track, {});
  CHECK(result.winner(Side::contenders) == 1);
  CHECK(speedup(result) == Approx(1.1).epsilon(0.005));
  CHECK(result.standings[2].outcome == Outcome::dropped);
  CHECK(result.standings[2].seconds / result.standings[1].seconds == Approx(1.5).epsilon(0.01));
}

TEST_CASE("the best of many equals is no faster than one more of them") {
  std::vector competitors(20, kContender);
  competitors.push_back(kBaseline);
  std::vector<double> speedups;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SimulatedTrack track(std::vector(competitors.size(), 400.0));
    track.slowdown = noise(0.05, seed);
    speedups.push_back(speedup(race(competitors, track, {.seconds = 0.05})));
  }
  CHECK(std::abs(geometric_mean(speedups) - 1) < 0.01);  // the luckiest median would give 1.04
}

TEST_CASE("a hopeless competitor is dropped after its trial, with a rough time") {
  SimulatedTrack track({1000, 80000});
  const RaceResult result = race_all(track);
  CHECK(track.launches[1] == 1);
  CHECK(result.standings[1].outcome == Outcome::dropped);
  CHECK(result.standings[1].seconds == Approx(0.08));
}

TEST_CASE("a device that other work disturbs seldom puts the best out early") {
  int put_out = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SimulatedTrack track(std::vector(12, 500.0));
    track.microseconds[5] = 400;
    track.slowdown = [random = std::mt19937_64(seed)](size_t) mutable {
      return random() % 2 == 0 ? 1 : 1 + static_cast<double>(random() % 100) / 60;
    };
    put_out += race_all(track).standings[5].outcome == Outcome::dropped ? 1 : 0;
  }
  CHECK(put_out <= 5);
}

TEST_CASE("a slow first launch does not lose the race") {
  SimulatedTrack track({500, 450});
  track.slowdown = [&](size_t i) { return i == 1 && track.launches[1] == 0 ? 50 : 1; };
  CHECK(race_all(track).winner(Side::contenders) == 1);
}

TEST_CASE("a race keeps to its budget") {
  SimulatedTrack track(std::vector(30, 20.0));
  race_all(track, {.seconds = 0.1});
  CHECK(track.now > 0.1);
  CHECK(track.now < 0.15);
}

TEST_CASE("a fallback sits out a large problem") {
  const std::array competitors{kContender, Competitor{.feared_seconds = 3}};
  SimulatedTrack track({3000, 2e6});
  SUBCASE("and the result says so") {
    const Standing standing = race(competitors, track, {}).standings[1];
    CHECK(track.launches[1] == 0);
    CHECK(standing.outcome == Outcome::skipped);
    CHECK(standing.reason.find("fallback") != std::string::npos);
  }
  SUBCASE("unless there is time") {
    CHECK(race(competitors, track, {.seconds = 4}).standings[1].seconds == Approx(2));
  }
  SUBCASE("unless the others are slow too") {
    track.microseconds = {1e6, 5e5};
    CHECK(race(competitors, track, {}).winner(Side::contenders) == 1);
  }
  SUBCASE("unless the others turn out wrong") {
    track.is_wrong = [&](size_t i) { return i == 0 && track.launches[0] > 1; };
    CHECK(race(competitors, track, {}).winner(Side::contenders) == 1);
  }
}

TEST_CASE("a competitor that turns wrong while timed loses, and those it put out race again") {
  SimulatedTrack track({10, 500, 400});
  track.is_wrong = [&](size_t i) { return i == 0 && track.launches[0] > 5; };
  const RaceResult result = race_all(track);
  CHECK(result.winner(Side::contenders) == 2);
  CHECK(result.standings[0].outcome == Outcome::wrong);
  CHECK(result.standings[0].seconds == 0);
  CHECK(result.standings[2].rounds > 3);
}

TEST_CASE("nobody wins if all are wrong") {
  SimulatedTrack track({10, 20});
  track.is_wrong = [](size_t) { return true; };
  CHECK_FALSE(race_all(track).winner(Side::contenders));
}

TEST_CASE("a tie goes to the earliest in every run, and a real lead does not") {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const Rules rules{.ties_go_to_earliest = true, .seed = seed};
    SimulatedTrack tied({100, 100, 99.7});
    tied.slowdown = noise(0.02, seed);
    CHECK(race_all(tied, rules).winner(Side::contenders) == 0);
    SimulatedTrack apart({100, 97, 97});
    apart.slowdown = noise(0.005, seed);
    CHECK(race_all(apart, rules).winner(Side::contenders) == 1);
  }
}
