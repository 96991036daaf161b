// The rules of a fair race, apart from any device. docs/internals/timing.md explains them.
//
//   trial ──► qualifying rounds ──► final ──► audit
//   one verified launch each       each side's best, timed afresh      verified again
//             shuffled; the hopeless drop out
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace aicf::harness {

/// Each side has its own winner, and a competitor is only ever dropped for its own side's best.
enum class Side { contenders, baseline };

struct Competitor {
  Side side = Side::contenders;
  /// What one launch may take, if there is reason to fear it. Where that is beyond the race's
  /// budget and its side has one far faster, the competitor is skipped.
  double feared_seconds = 0;
  bool followed = false;  ///< joins the final unless it was dropped, as dispatch's choice does
};

enum class Outcome {
  won,       ///< the best of its side
  slower,    ///< timed to the end of the qualifying rounds
  dropped,   ///< too slow to go on with, so its time is rough
  skipped,   ///< never launched
  declined,  ///< its `prepare` said that the problem is not for it
  wrong,
  barred,   ///< it was found wrong before, and did not start
  crashed,  ///< or hung
  failed
};

/// Whether the kernel is at fault, and not the circumstances.
constexpr bool is_fault(Outcome outcome) {
  return outcome == Outcome::wrong || outcome == Outcome::barred || outcome == Outcome::crashed;
}

/// Whether it went wrong at all, by whoever's fault.
constexpr bool is_failure(Outcome outcome) {
  return is_fault(outcome) || outcome == Outcome::failed;
}

/// Back-to-back launches by one competitor, timed as one.
struct Burst {
  size_t competitor = 0;
  int64_t launches = 1;
};

/// Thrown by a Track when a competitor is wrong or cannot run. The race goes on without it.
class Disqualified : public std::runtime_error {
 public:
  Disqualified(size_t who, Outcome how, const std::string& reason)
      : std::runtime_error(reason), competitor(who), outcome(how) {}
  size_t competitor;
  Outcome outcome;
};

/// Where competitors run. Times are seconds per launch, and positive.
class Track {
 public:
  virtual ~Track() = default;
  /// The launches that it takes to pass once through all copies of the competitor's operands.
  [[nodiscard]] virtual int64_t rotation(size_t competitor) const = 0;
  /// Runs the bursts in this order, with no pause between them.
  virtual std::vector<double> time(std::span<const Burst> bursts) = 0;
  /// Runs one burst on fresh inputs and poisoned outputs, and verifies what it wrote.
  virtual double time_and_verify(const Burst& burst) = 0;
};

struct Rules {
  /// The device time to spend on rounds. A few rounds are run however long they take.
  double seconds = 0.1;
  /// Of competitors that tie, the earliest wins. Otherwise the lowest median does.
  bool ties_go_to_earliest = false;
  uint64_t seed = 0;  ///< of the shuffles
};

/// What a competitor costs besides its time on the device, in seconds. Empty where not measured.
struct Overheads {
  std::optional<double> compile{};  ///< its `prepare`, which compiles or loads the kernel
  std::optional<double>
      first_call{};              ///< from its first launch after that, until the result is there
  std::optional<double> host{};  ///< to enqueue one launch on a GPU
};

struct Standing {
  Outcome outcome = Outcome::skipped;
  double seconds = 0;    ///< per launch; 0 if it has no time
  double spread = 0;     ///< the interquartile range as a share of the median
  size_t rounds = 0;     ///< behind these figures
  std::string reason{};  ///< why it has no time
  Overheads overheads{};
};

struct RaceResult {
  std::vector<Standing> standings;               ///< one for each competitor
  std::array<std::optional<size_t>, 2> winners;  ///< by side; none if nobody on it was right

  [[nodiscard]] std::optional<size_t> winner(Side side) const {
    return winners.at(static_cast<size_t>(side));
  }
};

/// Competitors come in order of preference: the one expected to win is first.
RaceResult race(std::span<const Competitor> competitors, Track& track, const Rules& rules);

}  // namespace aicf::harness
