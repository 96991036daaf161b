// Checks and races the variants that have changed from one registry to the next.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "harness/check/check.hpp"
#include "harness/race/bench.hpp"

namespace aicf::harness {

using Variants = std::vector<std::shared_ptr<const core::LoadedVariant>>;

/// The variants of one plugin that are new, or differ from those last judged.
struct Change {
  std::shared_ptr<const loader::Plugin> plugin;
  Variants variants;
};

/// How a change does on one problem.
struct Challenge {
  /// Against all other variants, which are its baseline. The best of them is the incumbent.
  CaseResult against_others;
  /// Against what it replaces, as that last passed its check. Empty if nothing of that fits.
  std::optional<CaseResult> against_last;
};

/// Whether the file came with aicf.
bool is_bundled(const std::string& library);

/// It keeps the last good build of each variant loaded.
class Judge {
 public:
  /// Takes for granted the variants that came with aicf and are built from no other file.
  void trust_bundled(const core::Registry& registry);

  /// A variant that goes and comes back has changed, even if it is just as it was.
  [[nodiscard]] std::vector<Change> changes(const core::Registry& registry);

  /// Records the verdicts, and returns the part of the change that passed.
  Change record(const Change& change, const CheckReport& report);

  /// Leaves it without a verdict, so that it is among the next changes too. Returns none of it.
  Change postpone(const Change& change);

  /// Empty if no variant of the change fits. Throws DeviceLost.
  [[nodiscard]] std::optional<Challenge> race(const core::Context& context, const Change& passed,
                                              const core::Problem& problem,
                                              const TimerOptions& timer);

  /// Makes what was right in its check and its races the build that the next is compared with.
  void accept(const core::Registry& registry, const Change& change);

 private:
  using ById = std::map<std::string, std::shared_ptr<const core::LoadedVariant>>;

  [[nodiscard]] Change proven_part(Change change) const;
  [[nodiscard]] Variants replaced_by(const core::Registry& registry, const Change& passed) const;

  ById judged_;
  std::set<std::string> unproven_;  // of those, the ones that did not pass
  ById last_good_;
  std::map<std::string, std::vector<core::GateSource>> op_sources_;  // by id, when last seen
};

/// For each variant, the largest of its own and its op's samples that it accepts.
std::vector<core::Problem> sample_problems(const core::Registry& registry, const Change& change,
                                           const core::Device& device);

}  // namespace aicf::harness
