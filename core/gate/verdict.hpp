// What the gate found of a library or a variant, and its line in a file. See docs/trust.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/manifest.hpp"

namespace aicf::core {

constexpr std::string_view kVerdictTag = "aicf-verdict-1";

/// A path that `init` named through watch_file, relative to the manifest's folder.
struct GateSource {
  std::string path;
  uint64_t hash = 0;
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
    kDeclined,  // its `init` failed in an orderly way
    kUndecided  // the machine got in the way
  };

  // The key.
  uint64_t content_hash = 0;
  std::string checker{};
  loader::GateLevel level = loader::GateLevel::kLoad;
  std::string name{};  // at kLoad the plugin's, if it got that far; at kCheck the variant's id
  uint64_t options_hash = 0;
  std::string fingerprint{};
  std::string gpu{};  // the model, "none" on a machine without, or empty if that plays no part
  std::vector<GateSource> sources{};

  Outcome outcome = Outcome::kUndecided;
  std::string reason{};
  double hung_for = 0;  // seconds. A hang says nothing about a longer time limit.

  [[nodiscard]] bool is_lasting() const { return outcome <= Outcome::kNoReference; }
};

/// One line, without its line break.
std::string to_line(const GateVerdict& verdict);
/// Empty if the line is damaged or of another version.
std::optional<GateVerdict> parse_verdict(std::string_view line);

}  // namespace aicf::core
