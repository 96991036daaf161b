// What a variant claims beyond its op's plainest call, and the edits that make a problem use that.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/variant.hpp"
#include "harness/check/edits.hpp"
#include "harness/check/report.hpp"

namespace aicf::harness {

/// A word of a variant's `understands`, or its flag AICF_VARIANT_IN_PLACE.
struct Claim {
  /// In the order in which they are best added to a problem: each may depend on those before it.
  enum class Kind { attribute, enum_value, format, operand, in_place };

  Kind kind;
  std::string name;  ///< "alpha", "activation=relu", "format=3", "bias" or "in place"
  size_t index = 0;  ///< of the attribute or the input

  [[nodiscard]] bool is_used_by(const core::Problem& problem) const;
  /// Whether no problem can use both, as with two values of one attribute.
  [[nodiscard]] bool excludes(const Claim& other) const;

  /// The values of an attribute, the shapes and dtypes of an operand, or the inputs to overwrite or
  /// pack.
  [[nodiscard]] size_t ways(const core::Op& op) const;
  /// The problem with this claim used in one of those ways, if that is valid.
  [[nodiscard]] std::optional<core::Problem> added_to(const core::Problem& problem,
                                                      size_t way) const;
  [[nodiscard]] Draft removed_from(Draft draft, const core::Op& op) const;
};

/// Those that some call of the op could use, in the order of their kinds.
std::vector<Claim> claims_of(const core::LoadedVariant& variant, const core::Op& op);

/// The problem without the optional inputs and attributes that are not among `claims`.
Draft within_claims(const core::Problem& problem, std::span<const Claim> claims);

/// How many of `problems` use each claim, and each pair of claims that can be used together.
Coverage coverage_of(std::span<const Claim> claims, std::span<const core::Problem* const> problems);

}  // namespace aicf::harness
