// What the gate found of a library or a variant, and its line. See docs/internals/cache-files.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/manifest.hpp"

namespace aicf::core {

constexpr std::string_view kVerdictTag = "aicf-verdict-1";
constexpr std::string_view kVerificationTag = "aicf-verified-1";

/// A file on which a verdict depends, besides the library. core/gate/build.hpp spells its path.
struct GateSource {
  std::string path;
  uint64_t hash = 0;

  bool operator==(const GateSource&) const = default;
};

struct GateVerdict {
  enum class Outcome {
    // These four are remembered.
    kPassed,
    kFailed,
    kNoCase,       // the variant accepted nothing that could be checked
    kNoReference,  // its op gives nothing to compare with
    // These depend on more than the key holds.
    kNoOp,      // no plugin defines its op
    kRefused,   // the system or the loader would not open the library
    kDeclined,  // its `init` failed in an orderly way, or its `prepare` declined every case
    kError,     // it returned an error, as a right variant may on a full or busy machine
    kUndecided  // the check could not run
  };

  // The key.
  uint64_t content_hash = 0;
  std::string checker{};
  loader::GateLevel level = loader::GateLevel::kLoad;
  std::string name{};  // at kLoad the plugin's, if it got that far; at kCheck the variant's id
  uint64_t options_hash = 0;
  std::string fingerprint{};
  std::string device{};  // the model, "none" for no GPU, or empty if that plays no part
  std::vector<GateSource> sources{};

  Outcome outcome = Outcome::kUndecided;
  std::string reason{};
  double hung_for = 0;  // seconds. A hang says nothing about a longer time limit.

  [[nodiscard]] bool is_lasting() const { return outcome <= Outcome::kNoReference; }
  [[nodiscard]] bool is_failure() const {
    return outcome == Outcome::kFailed || outcome == Outcome::kError;
  }
  [[nodiscard]] bool is_bar() const {
    return level == loader::GateLevel::kCheck && outcome == Outcome::kFailed;
  }
  /// Without a reference that a child can reach, there is nothing to hold a variant to.
  [[nodiscard]] bool may_serve() const {
    return outcome == Outcome::kPassed || outcome == Outcome::kNoReference ||
           outcome == Outcome::kNoOp;
  }
  [[nodiscard]] bool holds_at(double timeout) const { return hung_for == 0 || hung_for >= timeout; }
};

/// A problem on which a build of a variant was right. core/gate/coverage.hpp makes the hashes.
struct Verification {
  uint64_t family = 0;
  uint64_t bucket = 0;
  uint64_t problem = 0;
  uint64_t microseconds = 0;  // that verifying it took
};

/// One line, without its line break.
std::string to_line(const GateVerdict& verdict);
/// Empty if the line is damaged or of another version.
std::optional<GateVerdict> parse_verdict(std::string_view line);

std::string to_line(const Verification& verification);
std::optional<Verification> parse_verification(std::string_view line);

}  // namespace aicf::core
