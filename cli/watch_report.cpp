#include "cli/watch_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/json.hpp"
#include "formats/text.hpp"

namespace aicf::cli {
namespace {

using harness::CaseResult;
using harness::Side;
using harness::VariantResult;

std::string one_line(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

harness::Verdict verdict_of(const harness::CheckReport& report) {
  for (const auto verdict : {harness::Verdict::failed, harness::Verdict::not_checked}) {
    if (report.count(verdict) != 0) return verdict;
  }
  return harness::Verdict::passed;
}

/// The best of a race's baseline, and how the new build compares with it.
struct Rival {
  const VariantResult* variant;
  double speedup;
  double noise;  ///< the larger spread of the two
};

std::optional<Rival> rival_in(const std::optional<CaseResult>& race) {
  const std::optional<double> speedup = race ? race->speedup() : std::nullopt;
  if (!speedup) return std::nullopt;
  const VariantResult* variant = race->best(Side::baseline);
  return Rival{variant, *speedup,
               std::max(variant->standing.spread, race->best()->standing.spread)};
}

std::string comparison(const Rival& rival) {
  const double factor = std::max(rival.speedup, 1 / rival.speedup);
  if (factor - 1 < std::max(rival.noise, 0.005)) return "no difference beyond the noise";
  return fmt::format("this build is {:.2f}x {}", factor, rival.speedup > 1 ? "faster" : "slower");
}

/// Of the new build, a sentence for each variant that lost its time.
std::vector<std::string> faults_in(const harness::Challenge& challenge) {
  std::vector<std::string> faults;
  for (const auto& race : {std::optional(challenge.against_others), challenge.against_last}) {
    if (!race || !faults.empty()) break;
    for (const VariantResult& variant : race->variants) {
      if (variant.side == Side::contenders && !variant.standing.reason.empty()) {
        const auto& [outcome, reason] = std::tie(variant.standing.outcome, variant.standing.reason);
        faults.push_back(outcome == harness::Outcome::crashed
                             ? fmt::format("{}: {}", variant.id, reason)
                             : fmt::format("{} {}: {}", variant.id, outcome_name(outcome), reason));
      }
    }
  }
  return faults;
}

}  // namespace

std::string WatchReport::checked(const harness::Change& change,
                                 const harness::CheckReport& report) const {
  if (!json) return std::string(base::trim(harness::to_text(report)));
  return one_line({{"event", "check"},
                   {"plugin", change.plugin->name()},
                   {"verdict", harness::name_of(verdict_of(report))},
                   {"report", Json::parse(harness::to_json(report))}});
}

// The two races are apart in time, so a rival's time is placed by its ratio to the new build.
std::string WatchReport::raced(const harness::Change& change,
                               const harness::Challenge& challenge) const {
  const std::optional<CaseResult> race = challenge.against_others;
  const VariantResult* best = race->best();
  const double seconds = best != nullptr ? best->standing.seconds : 0;
  const std::optional<Rival> last = rival_in(challenge.against_last);
  const std::optional<Rival> incumbent = rival_in(race);
  if (json) {
    const auto to_json = [&](const std::optional<Rival>& rival) -> Json {
      if (!rival) return {};
      return {{"variant", rival->variant->id},
              {"time_us", seconds * rival->speedup * 1e6},
              {"speedup", rival->speedup}};
    };
    return one_line({{"event", "race"},
                     {"plugin", change.plugin->name()},
                     {"problem", race->problem},
                     {"variant", best != nullptr ? Json(best->id) : Json()},
                     {"time_us", best != nullptr ? Json(seconds * 1e6) : Json()},
                     {"last_build", to_json(last)},
                     {"incumbent", to_json(incumbent)},
                     {"faults", faults_in(challenge)}});
  }

  std::string text = "\n" + race->problem;
  for (const std::string& fault : faults_in(challenge)) text += "\n  FAILED      " + fault;
  if (best == nullptr) return text;
  size_t width = best->id.size();
  for (const auto& rival : {last, incumbent}) {
    if (rival) width = std::max(width, rival->variant->id.size());
  }
  const auto add = [&](const char* role, const std::string& id, double time,
                       const std::string& remark) {
    text += fmt::format("\n  {:<10}  {:<{}}  {:>9}  {}", role, id, width,
                        harness::format_seconds(time), remark);
  };
  std::string rates = harness::format_tera(race->bytes / seconds) + " TB/s";
  if (race->flops > 0) rates = harness::format_tera(race->flops / seconds) + " TFLOP/s, " + rates;
  add("this build", best->id, seconds, rates);
  if (last) add("last build", last->variant->id, seconds * last->speedup, comparison(*last));
  if (incumbent) {
    add("incumbent", incumbent->variant->id, seconds * incumbent->speedup, comparison(*incumbent));
  }
  return text;
}

std::string WatchReport::failed(const std::string& message) const {
  return json ? one_line({{"event", "error"}, {"message", message}}) : "FAILED " + message;
}

std::string WatchReport::waiting() const {
  return json ? one_line({{"event", "waiting"}}) : "\n-- waiting for a change; Ctrl-C ends --\n";
}

}  // namespace aicf::cli
