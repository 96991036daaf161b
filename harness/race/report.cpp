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

bool Report::on_gpu() const { return std::ranges::any_of(cases, &CaseResult::on_gpu); }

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
    case Outcome::barred: return "barred";
    case Outcome::crashed: return "crashed";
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

std::vector<std::string> time_headings(bool on_gpu) {
  if (!on_gpu) return {"compile", "first call", "time", "spread", "TFLOP/s", "TB/s"};
  return {"compile", "first call", "host time", "GPU time", "spread", "TFLOP/s", "TB/s"};
}

std::vector<std::string> time_cells(const CaseResult& result, const VariantResult& variant) {
  const auto cell = [](std::optional<double> seconds) {
    return seconds ? format_seconds(*seconds) : "";
  };
  const Standing& standing = variant.standing;
  std::vector cells{cell(standing.overheads.compile), cell(standing.overheads.first_call)};
  if (result.on_gpu) cells.push_back(cell(standing.overheads.host));
  if (standing.seconds > 0) {
    cells.insert(cells.end(),
                 {cell(standing.seconds),
                  standing.rounds > 1 ? fmt::format("{:.1f}%", 100 * standing.spread) : "",
                  format_tera(variant.flops / standing.seconds),
                  format_tera(result.bytes / standing.seconds)});
  }
  cells.resize(time_headings(result.on_gpu).size());
  return cells;
}

std::string format_tera(double per_second) {
  if (!(per_second > 0)) return {};
  const double value = per_second / 1e12;
  const int decimals = std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 6);
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace aicf::harness
