// Choosing a variant for a problem, and saying why each of the others lost.
#pragma once

#include <aicf/aicf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/problem.hpp"
#include "core/model/registry.hpp"
#include "core/model/variant.hpp"

namespace aicf::core {

class Trust;
class TuningCache;

/// The rules of selection, in their order.
enum class Rule {
  kNone,  // no variant runs the problem, or it is empty
  kForced,
  kPinned,
  kTuned,
  kManifestPriority,
  kNearestTuned,
  kPriority
};

enum class Fate {
  kChosen,
  kOutranked,    // it fits, and a rule preferred another
  kSlower,       // it fits, and was timed on this problem
  kStale,        // it fits, and has changed since it was timed
  kWrong,        // it is barred, or gave a wrong result on this problem
  kFailed,       // it failed to prepare, or could not be proven right
  kOverLimit,    // it needs more workspace than the context's limit
  kExcluded,     // by the level of determinism, or for its low precision
  kUnsupported,  // by the host's rules or its own word
  kDisabled
};

/// "none", "forced", "pinned", "tuned", "manifest_priority", "nearest_tuned", "priority".
std::string_view to_string(Rule rule);
/// "chosen", "outranked", "slower", "stale", "wrong", "failed", "excluded" and so on.
std::string_view to_string(Fate fate);

struct Candidate {
  std::string id;                                // PLUGIN/* for a whole plugin that is not loaded
  std::shared_ptr<const LoadedVariant> variant;  // null for such a plugin
  Fate fate = Fate::kOutranked;
  std::string reason{};  // in plain words; for the chosen one, how its rule applied
  AicfPriority priority = AICF_UNSUPPORTED;
  std::optional<double> time_us{};  // a valid stored timing on this very problem
  bool is_barred = false;           // whatever the problem
};

struct Selection {
  Rule rule = Rule::kNone;
  /// The op's variants for this kind of device, in the order of Fate and then from best to worst.
  std::vector<Candidate> candidates{};
  /// The chosen variant's state, unless the device is only described.
  std::unique_ptr<Prepared> prepared{};
  uint32_t call_flags = 0;  // with which it was prepared
  std::string forced{};     // the id that the caller gave

  /// Null if there is none.
  [[nodiscard]] const Candidate* chosen() const {
    return rule == Rule::kNone ? nullptr : &candidates.front();
  }
  /// "no variant runs gemm(...) on cuda:0 (sm_86)", and a line for each candidate.
  [[nodiscard]] std::string refusal(const Problem& problem) const;
};

struct SelectionPolicy {
  AicfDeterminism determinism = AICF_DETERMINISM_OFF;
  uint64_t workspace_limit = INT64_MAX;
  const TuningCache* tuning = nullptr;
  Trust* trust = nullptr;

  /// With the determinism of the registry's manifest, if that is stricter.
  [[nodiscard]] SelectionPolicy under(const Registry& registry) const;
};

/// Prepares the variant that the rules prefer, or the next if that fails. A foreign one must first
/// be proven right, which may take seconds. This process launches and times nothing. Throws as
/// Registry::variant does if `forced` names no variant.
Selection select(const Registry& registry, const Problem& problem, const SelectionPolicy& policy,
                 std::string_view forced = {});

/// The variant that `select` would try first; null if there is none. It prepares nothing.
const LoadedVariant* preferred_variant(const Registry& registry, const Problem& problem,
                                       const SelectionPolicy& policy,
                                       const LoadedVariant* forced = nullptr);

}  // namespace aicf::core
