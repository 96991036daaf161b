#include "harness/race/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "harness/race/statistics.hpp"

namespace aicf::harness {

const VariantResult* CaseResult::best(Side side) const {
  const auto found = std::ranges::find_if(variants, [&](const VariantResult& variant) {
    return variant.side == side && variant.standing.outcome == Outcome::won;
  });
  return found == variants.end() ? nullptr : &*found;
}

const VariantResult* CaseResult::find(std::string_view id) const {
  const auto found = std::ranges::find(variants, id, &VariantResult::id);
  return found == variants.end() ? nullptr : &*found;
}

std::optional<double> CaseResult::speedup() const {
  const VariantResult* ours = best();
  const VariantResult* theirs = best(Side::baseline);
  if (ours == nullptr || theirs == nullptr) return std::nullopt;
  return theirs->standing.seconds / ours->standing.seconds;
}

std::optional<double> Report::geomean_speedup() const {
  std::vector<double> speedups;
  for (const CaseResult& result : cases) {
    if (const auto speedup = result.speedup()) speedups.push_back(*speedup);
  }
  if (speedups.empty()) return std::nullopt;
  return geometric_mean(speedups);
}

std::string_view outcome_name(Outcome outcome) {
  switch (outcome) {
    case Outcome::won: return "best";
    case Outcome::slower: return "slower";
    case Outcome::dropped: return "dropped";
    case Outcome::skipped: return "skipped";
    case Outcome::declined: return "declined";
    case Outcome::wrong: return "wrong";
    case Outcome::failed: break;
  }
  return "failed";
}

std::string format_seconds(double seconds) {
  const auto [scale, unit] = seconds < 1e-3 ? std::pair(1e6, "us")
                             : seconds < 1  ? std::pair(1e3, "ms")
                                            : std::pair(1.0, "s");
  const double value = seconds * scale;
  return fmt::format("{:.{}f} {}", value, value < 10 ? 3 : value < 100 ? 2 : 1, unit);
}

std::string format_tera(double per_second) {
  if (!(per_second > 0)) return {};
  const double value = per_second / 1e12;
  const int decimals = std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 6);
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace aicf::harness
