#include "core/select/ranking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "core/gate/trust.hpp"
#include "core/model/bucket.hpp"
#include "core/store/tuning_cache.hpp"

namespace aicf::core {
namespace {

bool is_running(const Candidate& candidate) {
  return candidate.fate == Fate::kOutranked || candidate.fate == Fate::kSlower ||
         candidate.fate == Fate::kStale;
}

void rule_out(Candidate& candidate, Fate fate, std::string reason) {
  candidate.fate = fate;
  candidate.reason = std::move(reason);
}

/// What tuning holds against a candidate that is chosen all the same.
std::string caveat_on(const Candidate& chosen) {
  if (chosen.fate == Fate::kWrong) return ", though it " + chosen.reason;
  if (chosen.fate == Fate::kStale) return "; its timing is stale, as it has changed since tuning";
  return "";
}

bool is_tactic(const Candidate* candidate) { return candidate->variant->tactic() != 0; }

int64_t manifest_priority(const Candidate* candidate) {
  return candidate->variant ? candidate->variant->settings().priority : 0;
}

std::string_view broken_promise(const LoadedVariant& variant, AicfDeterminism level) {
  if (level == AICF_DETERMINISM_OFF || variant.has_flag(AICF_VARIANT_BATCH_INVARIANT)) return {};
  if (level >= AICF_DETERMINISM_BATCH_INVARIANT) return "is not batch-invariant";
  return variant.has_flag(AICF_VARIANT_DETERMINISTIC) ? "" : "is not bitwise deterministic";
}

/// The winner, and then the others that were timed, from the fastest.
std::vector<const Timing*> standings(const TuningEntry& entry) {
  std::vector<const Timing*> order;
  for (const Timing& timing : entry.timings) {
    if (!timing.wrong && (timing.time_us > 0 || timing.id == entry.winner))
      order.push_back(&timing);
  }
  std::ranges::sort(order, {}, [&](const Timing* timing) {
    return std::tuple(timing->id != entry.winner, timing->time_us, std::string_view(timing->id));
  });
  return order;
}

}  // namespace

Ranking::Ranking(const Registry& registry, const Problem& problem, const SelectionPolicy& policy,
                 const LoadedVariant* forced)
    : registry_(&registry), problem_(&problem), policy_(&policy), forced_(forced) {
  CallFrame frame(problem);
  frame.call().flags = call_flags();
  for (const LoadedVariant* variant : registry.variants_of(problem.op())) {
    if (variant->descriptor().device_kind == problem.device().id().kind) enter(*variant, frame);
  }
  if (forced != nullptr && find(forced->id()) == nullptr) {
    enter(*forced, frame);
    std::ranges::sort(candidates_, {}, &Candidate::id);
  }
  if (policy.tuning != nullptr) read_timings();
}

void Ranking::enter(const LoadedVariant& variant, CallFrame& frame) {
  Candidate& candidate =
      candidates_.emplace_back(Candidate{variant.id(), variant.shared_from_this()});
  if (!variant.settings().enabled) {
    const std::string where = registry_->manifest().where(variant.settings().enabled_line);
    return rule_out(candidate, Fate::kDisabled, "disabled at " + where);
  }
  if (const auto broken = broken_promise(variant, policy_->determinism); !broken.empty()) {
    return rule_out(candidate, Fate::kExcluded, std::string(broken));
  }
  if (const auto bar =
          policy_->trust != nullptr
              ? policy_->trust->bar_on(registry_->manifest(), variant, problem_->device())
              : std::nullopt) {
    candidate.is_barred = true;
    rule_out(candidate, Fate::kWrong, bar->reason);
    if (&variant != forced_) return;  // none of its code runs unasked
  }
  Fit fit = variant.fit(*problem_, frame);
  candidate.priority = fit.priority;
  if (!fit) rule_out(candidate, Fate::kUnsupported, std::move(fit.reason));
}

// A verdict of wrong always counts. Local times count only without determinism, since they differ
// between machines, and no times count for any batch, since they differ between batch sizes.
void Ranking::read_timings() {
  for (const TuningSource source : {TuningSource::kLocal, TuningSource::kShipped}) {
    const bool use_times = source == TuningSource::kLocal
                               ? policy_->determinism == AICF_DETERMINISM_OFF
                               : !for_any_batch();
    for (TuningEntry& entry : policy_->tuning->find_at_any_address(*problem_, source)) {
      for (const Timing& timing : entry.timings) {
        if (Candidate* candidate = find(timing.id)) note_timing(*candidate, timing, use_times);
      }
      if (use_times) entries_.push_back(std::move(entry));
    }
  }
}

void Ranking::note_timing(Candidate& candidate, const Timing& timing, bool use_time) const {
  if (!is_running(candidate)) return;
  const bool current = timing.is_current(*candidate.variant);
  if (current && timing.wrong) {
    rule_out(
        candidate, Fate::kWrong,
        "gave a wrong result on this problem" + (timing.note.empty() ? "" : ": " + timing.note));
  } else if (use_time && !candidate.time_us) {
    if (current && timing.time_us > 0) candidate.time_us = timing.time_us;
    candidate.fate = current ? Fate::kOutranked : Fate::kStale;
  }
}

Candidate* Ranking::find(std::string_view id) {
  const auto found = std::ranges::lower_bound(candidates_, id, {}, &Candidate::id);
  return found != candidates_.end() && found->id == id ? &*found : nullptr;
}

// For any batch, a verdict on one batch size must not move the choice to another variant.
bool Ranking::is_eligible(const Candidate& candidate) const {
  return is_running(candidate) ||
         (candidate.fate == Fate::kWrong && !candidate.is_barred && for_any_batch());
}

Ranking::Decision Ranking::decide() {
  if (forced_ != nullptr) {
    Candidate* candidate = find(forced_->id());
    if (!is_running(*candidate) && candidate->fate != Fate::kWrong) return {};
    return {candidate, Rule::kForced, "forced by the caller"};
  }
  if (Decision pinned = by_pin(); pinned.candidate != nullptr) return pinned;
  Pool pool = open_pool();
  if (pool.empty()) return {};
  if (Decision tuned = by_timing(pool); tuned.candidate != nullptr) return tuned;

  int64_t highest = INT64_MIN;  // of those that can serve without a timing
  for (const Candidate* one : pool) {
    if (!is_tactic(one)) highest = std::max(highest, manifest_priority(one));
  }
  std::erase_if(pool, [&](const Candidate* other) { return manifest_priority(other) < highest; });
  Decision decision = by_near_timing(pool);
  std::erase_if(pool, is_tactic);
  if (decision.candidate == nullptr && pool.empty()) return {};
  if (decision.candidate == nullptr) decision = by_priority(pool);
  if (highest <= 0) return decision;
  const int line = decision.candidate->variant->settings().priority_line;
  return {decision.candidate, Rule::kManifestPriority,
          fmt::format("has priority {} at {}", highest, registry_->manifest().where(line))};
}

bool Ranking::matches(const loader::Pin& pin) const {
  const Op& op = problem_->op();
  if (!pin.op.empty() && pin.op != op.name()) return false;
  if (pin.dtype != AICF_DTYPE_NONE) {
    const auto& first = problem_->operand(0);
    if (!first || first->dtype != pin.dtype) return false;
  }
  return std::ranges::all_of(pin.dims, [&](const loader::SizeRange& range) {
    for (size_t i = 0; i < op.sizes().size(); ++i) {
      if (range.name != op.sizes()[i]->name) continue;
      if (for_any_batch() && (op.sizes()[i]->flags & AICF_SIZE_BATCH) != 0) return false;
      return range.min <= problem_->sizes()[i] && problem_->sizes()[i] <= range.max;
    }
    return false;
  });
}

Ranking::Decision Ranking::by_pin() {
  for (const loader::Pin& pin : registry_->manifest().pins) {
    Candidate* candidate = find(pin.variant);
    if (candidate == nullptr || !is_eligible(*candidate) || !matches(pin)) continue;
    return {candidate, Rule::kPinned, "pinned at " + registry_->manifest().where(pin.line)};
  }
  return {};
}

/// Those that may serve without being forced or pinned.
Ranking::Pool Ranking::open_pool() {
  Pool pool;
  for (Candidate& candidate : candidates_) {
    if (is_eligible(candidate) && candidate.variant->is_precise()) pool.push_back(&candidate);
  }
  const auto is_last_resort = [](const Candidate* other) { return manifest_priority(other) < 0; };
  if (!std::ranges::all_of(pool, is_last_resort)) std::erase_if(pool, is_last_resort);
  return pool;
}

// When the winner may not serve, the runner-up's time is still the best evidence. It is not when
// the winner was rebuilt, or on another problem, where the winner's refusal shows that they differ.
Candidate* Ranking::winner_of(const TuningEntry& entry, const Pool& pool, bool exact) {
  if (entry.winner.empty()) return nullptr;
  for (const Timing* timing : standings(entry)) {
    Candidate* candidate = find(timing->id);
    if (candidate == nullptr) continue;
    if (!exact && candidate->fate == Fate::kUnsupported) return nullptr;
    if (std::ranges::find(pool, candidate) == pool.end()) continue;
    return timing->is_current(*candidate->variant) ? candidate : nullptr;
  }
  return nullptr;
}

Ranking::Decision Ranking::by_timing(const Pool& pool) {
  for (const TuningEntry& entry : entries_) {
    if (Candidate* winner = winner_of(entry, pool, true)) {
      return {winner, Rule::kTuned,
              fmt::format("{} when this problem was tuned, at {:.4g} us",
                          winner->id == entry.winner ? "won" : "was the next fastest",
                          entry.find(winner->id)->time_us)};
    }
  }
  return {};
}

Ranking::Decision Ranking::by_near_timing(Pool pool) {
  if (policy_->tuning == nullptr || for_any_batch()) return {};
  const auto entry =
      policy_->tuning->nearest(*problem_, policy_->determinism == AICF_DETERMINISM_OFF);
  if (!entry) return {};
  // A fallback wins only where there is next to no work, and soon falls far behind.
  const auto is_fallback = [](const Candidate* one) {
    return one->priority < AICF_PRIORITY_GENERIC;
  };
  if (!std::ranges::all_of(pool, is_fallback)) std::erase_if(pool, is_fallback);
  // A tactic corrects its variant's choice, and beyond the bucket that is another choice.
  if (Bucket(problem_->op(), entry->sizes) != Bucket(problem_->op(), problem_->sizes())) {
    std::erase_if(pool, is_tactic);
  }
  Candidate* winner = winner_of(*entry, pool, false);
  if (winner == nullptr) return {};
  return {
      winner, Rule::kNearestTuned,
      fmt::format("{} on the nearest tuned problem, {}",
                  winner->id == entry->winner ? "won" : "was the next fastest", entry->problem)};
}

Ranking::Decision Ranking::by_priority(const Pool& pool) const {
  Candidate* best = std::ranges::max(pool, {}, &Candidate::priority);  // the first of equals
  return {best, Rule::kPriority, fmt::format("gave the highest priority, {}", best->priority)};
}

void Ranking::explain_loss(Candidate& loser, const Decision& decision) const {
  const Candidate* winner = decision.candidate;
  const auto where = [&](const Candidate& candidate) {
    return registry_->manifest().where(candidate.variant->settings().priority_line);
  };
  if (forced_ != nullptr) {
    loser.reason = "fits, but the caller forced another";
  } else if (!loser.variant->is_precise()) {
    rule_out(loser, Fate::kExcluded, "computes in low precision, so it must be forced or pinned");
  } else if (winner == nullptr) {
    loser.reason = "fits, but a row's result would then depend on the batch size";
  } else if (loser.fate == Fate::kStale) {
    loser.reason = "has changed since this problem was tuned";
  } else if (decision.rule == Rule::kPinned) {
    loser.reason = "fits, but another is " + decision.reason;
  } else if (loser.time_us && winner->time_us && *loser.time_us > *winner->time_us) {
    rule_out(loser, Fate::kSlower,
             fmt::format("is {:.2f}x slower, at {:.4g} us", *loser.time_us / *winner->time_us,
                         *loser.time_us));
  } else if (manifest_priority(&loser) < std::min<int64_t>(manifest_priority(winner), 0)) {
    loser.reason = fmt::format("has priority {} at {}", manifest_priority(&loser), where(loser));
  } else if (decision.rule == Rule::kTuned) {
    loser.reason = loser.time_us ? fmt::format("tied, at {:.4g} us", *loser.time_us)
                                 : "fits, but has no time for this problem";
  } else if (manifest_priority(&loser) < manifest_priority(winner)) {
    loser.reason = "fits, but another has a higher priority at " + where(*winner);
  } else if (loser.priority < winner->priority && decision.rule != Rule::kNearestTuned) {
    loser.reason = fmt::format("gave a lower priority, {}", loser.priority);
  } else if (loser.priority == winner->priority && decision.rule == Rule::kPriority) {
    loser.reason = "gave the same priority, and its id sorts later";
  } else {
    loser.reason = fmt::format("fits, with priority {}", loser.priority);
  }
}

// A variant speaks for its tactics, unless one was asked for, was timed or has a fate of its own.
void Ranking::leave_out_silent_tactics() {
  std::vector<const LoadedVariant*> silent;
  for (const Candidate& candidate : candidates_) {
    if (!is_tactic(&candidate) || candidate.variant.get() == forced_ || candidate.time_us) continue;
    const Candidate* own = find(std::string_view(candidate.id).substr(0, candidate.id.find('#')));
    if (is_running(candidate) || (own != nullptr && own->reason == candidate.reason)) {
      silent.push_back(candidate.variant.get());
    }
  }
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return std::ranges::count(silent, candidate.variant.get()) != 0;
  });
}

std::vector<Candidate> Ranking::conclude(const Decision& decision) {
  for (Candidate& candidate : candidates_) {
    if (&candidate != decision.candidate && is_running(candidate))
      explain_loss(candidate, decision);
  }
  if (decision.candidate != nullptr) {
    rule_out(*decision.candidate, Fate::kChosen, decision.reason + caveat_on(*decision.candidate));
  }
  leave_out_silent_tactics();
  for (const loader::Skipped& file : registry_->skipped()) {
    using Cause = loader::Skipped::Cause;
    if (file.cause == Cause::kShadowed || file.old_build_serves) continue;
    candidates_.push_back({file.plugin + "/*", nullptr, Fate::kDisabled,
                           (file.cause == Cause::kFailed ? "was skipped: " : "") + file.reason});
  }
  std::ranges::sort(candidates_, {}, [](const Candidate& candidate) {
    return std::tuple(candidate.fate, candidate.time_us.value_or(0), -candidate.priority,
                      std::string_view(candidate.id));
  });
  return std::move(candidates_);
}

}  // namespace aicf::core
