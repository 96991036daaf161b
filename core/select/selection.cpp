#include "core/select/selection.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>

#include "core/gate/trust.hpp"
#include "core/select/ranking.hpp"

namespace aicf::core {
namespace {

/// Null if the candidate cannot serve, with its fate saying why.
std::unique_ptr<Prepared> try_to_prepare(Candidate& candidate, const Problem& problem,
                                         uint32_t call_flags, uint64_t workspace_limit) {
  try {
    auto prepared = std::make_unique<Prepared>(*candidate.variant, problem, call_flags);
    if (prepared->workspace_size() <= workspace_limit) return prepared;
    candidate.fate = Fate::kOverLimit;
    candidate.reason = fmt::format("needs {} bytes of workspace, and the limit is {}",
                                   prepared->workspace_size(), workspace_limit);
  } catch (const base::Error& error) {
    const bool declined = error.status() == AICF_NOT_IMPLEMENTED;
    candidate.fate = declined ? Fate::kUnsupported : Fate::kFailed;
    candidate.reason = std::string(declined ? "" : "failed to prepare: ") + error.what();
  }
  return nullptr;
}

/// If it is not, its fate says why.
bool is_proven(Candidate& candidate, const Registry& registry, const Problem& problem,
               uint32_t call_flags, Trust* trust) {
  const auto objection = trust != nullptr ? trust->examine(registry.manifest(), *candidate.variant,
                                                           problem, call_flags)
                                          : std::nullopt;
  if (!objection) return true;
  candidate.fate = objection->is_bar ? Fate::kWrong : Fate::kFailed;
  candidate.reason = objection->reason;
  candidate.is_barred = objection->is_bar;
  return false;
}

}  // namespace

std::string_view to_string(Rule rule) {
  constexpr std::array kNames{"none",          "forced",  "pinned", "tuned", "manifest_priority",
                              "nearest_tuned", "priority"};
  return kNames.at(static_cast<size_t>(rule));
}

std::string_view to_string(Fate fate) {
  constexpr std::array kNames{"chosen", "outranked",  "slower",   "stale",       "wrong",
                              "failed", "over_limit", "excluded", "unsupported", "disabled"};
  return kNames.at(static_cast<size_t>(fate));
}

std::string Selection::refusal(const Problem& problem) const {
  const std::string call = problem.describe() + " on " + problem.device().label();
  const auto asked_for = std::ranges::find(candidates, forced, &Candidate::id);
  if (asked_for != candidates.end()) {
    return fmt::format("{} cannot run {}: {}", forced, call, asked_for->reason);
  }
  std::string text = "no variant runs " + call;
  if (candidates.empty()) {
    return fmt::format("{}: no plugin has a variant of {} for {}", text, problem.op().name(),
                       problem.device().is_gpu() ? "a GPU" : "the CPU");
  }
  size_t width = 0;
  for (const Candidate& candidate : candidates) width = std::max(width, candidate.id.size());
  for (const Candidate& candidate : candidates) {
    text += fmt::format("\n  {:{}}   {}", candidate.id, width, candidate.reason);
  }
  return text;
}

SelectionPolicy SelectionPolicy::under(const Registry& registry) const {
  static_assert(static_cast<int>(loader::Determinism::kBatchInvariant) ==
                AICF_DETERMINISM_BATCH_INVARIANT);
  const auto in_manifest = static_cast<AicfDeterminism>(registry.manifest().deterministic);
  return {std::max(determinism, in_manifest), workspace_limit, tuning, trust};
}

Selection select(const Registry& registry, const Problem& problem, const SelectionPolicy& policy,
                 std::string_view forced) {
  const LoadedVariant* forced_variant = forced.empty() ? nullptr : &registry.variant(forced);
  Selection selection{.forced = std::string(forced)};
  if (problem.is_empty()) return selection;

  const SelectionPolicy in_force = policy.under(registry);
  Ranking ranking(registry, problem, in_force, forced_variant);
  selection.call_flags = ranking.call_flags();
  Ranking::Decision decision = ranking.decide();
  while (Candidate* candidate = decision.candidate) {
    const bool is_forced = decision.rule == Rule::kForced;
    if (candidate->fate != Fate::kWrong || is_forced) {
      if (!problem.device().is_present()) break;
      if (is_forced ||
          is_proven(*candidate, registry, problem, selection.call_flags, policy.trust)) {
        selection.prepared =
            try_to_prepare(*candidate, problem, selection.call_flags, policy.workspace_limit);
      }
      if (selection.prepared) break;
    }
    // At another batch size it might have served, and then no other variant may stand in for it.
    const bool is_final =
        ranking.for_any_batch() && candidate->fate != Fate::kUnsupported && !candidate->is_barred;
    decision = is_final ? Ranking::Decision{} : ranking.decide();
  }
  selection.rule = decision.rule;
  selection.candidates = ranking.conclude(decision);
  return selection;
}

const LoadedVariant* preferred_variant(const Registry& registry, const Problem& problem,
                                       const SelectionPolicy& policy, const LoadedVariant* forced) {
  const SelectionPolicy in_force = policy.under(registry);
  Ranking ranking(registry, problem, in_force, forced);
  const Candidate* candidate = ranking.decide().candidate;
  if (candidate == nullptr || (candidate->fate == Fate::kWrong && forced == nullptr))
    return nullptr;
  return candidate->variant.get();
}

}  // namespace aicf::core
