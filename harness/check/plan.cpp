#include "harness/check/plan.hpp"

#include <algorithm>

#include "harness/check/planner.hpp"
#include "harness/data/validator.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kQuickCases = 16;
constexpr size_t kThoroughCases = 3;

bool is_ordinary(const Case& trial) {
  return trial.data == DataKind::noise && !trial.brief && cost_of(trial.problem) <= kOrdinaryCost;
}

/// `count` cases, evenly spread over the ordinary ones and ending with the dearest of those.
std::vector<Case*> spread(std::vector<Case>& cases, size_t count) {
  std::vector<Case*> ordinary;
  for (Case& trial : cases) {
    if (is_ordinary(trial)) ordinary.push_back(&trial);
  }
  if (ordinary.empty()) ordinary.push_back(cases.data());
  count = std::min(count, ordinary.size());
  std::vector<Case*> chosen;
  for (size_t step = 1; step <= count; ++step) {
    chosen.push_back(ordinary[step * ordinary.size() / count - 1]);
  }
  return chosen;
}

/// Adds the case that uses the most claims which no chosen one does, until there is none.
void cover_claims(std::vector<Case*>& chosen, std::vector<Case>& cases, std::vector<Claim> claims,
                  bool ordinary_only) {
  while (true) {
    std::erase_if(claims, [&](const Claim& claim) {
      return std::ranges::any_of(chosen,
                                 [&](Case* trial) { return claim.is_used_by(trial->problem); });
    });
    const auto gain = [&](const Case& trial) -> int64_t {
      if (ordinary_only && !is_ordinary(trial)) return 0;
      return std::ranges::count_if(claims,
                                   [&](auto& claim) { return claim.is_used_by(trial.problem); });
    };
    std::pair<int64_t, Case*> best{0, nullptr};
    for (Case& trial : cases) {
      if (const int64_t gained = gain(trial); gained > best.first) best = {gained, &trial};
    }
    if (best.second == nullptr) return;
    chosen.push_back(best.second);
  }
}

}  // namespace

std::vector<Case> plan_cases(Subject& subject, std::span<const Base> bases, base::Random& random,
                             bool quick) {
  if (bases.empty()) return {};
  // The most telling come first, in case the bases are so large that the budget runs out.
  Planner planner(subject, bases, random);
  add_claim_cases(planner);
  add_large_cases(planner);
  if (script_of(subject.op()) != nullptr) add_long_sum_cases(planner);
  add_data_cases(planner);
  add_layout_cases(planner);
  add_size_cases(planner);
  add_path_cases(planner);
  add_mixed_cases(planner);
  std::vector<Case> cases = planner.take_cases();

  std::vector<Case*> chosen = spread(cases, quick ? kQuickCases : kThoroughCases);
  std::vector<Claim> claims(subject.claims().begin(), subject.claims().end());
  // A formula needs no scratch memory of its own, and so no run from several threads.
  if (!quick)
    std::erase_if(claims, [](auto& claim) { return claim.kind == Claim::Kind::enum_value; });
  cover_claims(chosen, cases, claims, !quick);
  if (!quick) {
    for (Case* trial : chosen) trial->thorough = true;
    return cases;
  }
  std::ranges::sort(chosen);
  std::vector<Case> few;
  few.reserve(chosen.size());
  for (const Case* trial : chosen) few.push_back(*trial);
  return few;
}

}  // namespace aicf::harness
