// What one race found, and its line in a tuning file. See docs/internals/cache-files.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::core {

class Problem;
class LoadedVariant;

constexpr std::string_view kTuningTag = "aicf-tuning-1";

/// One candidate of a race.
struct Timing {
  std::string id;
  uint64_t content_hash = 0;
  std::string fingerprint{};
  double time_us = 0;  // 0 if it has no time: it was wrong, or failed to run
  bool wrong = false;  // its result was wrong, so it never serves this problem unless forced
  std::string note{};  // how it was wrong, or why it has no time

  static Timing of(const LoadedVariant& variant, double time_us = 0);
  /// False once the variant's library or fingerprint has changed.
  [[nodiscard]] bool is_current(const LoadedVariant& variant) const;

  bool operator==(const Timing&) const = default;
};

struct TuningEntry {
  std::string device;  // the model. With `key`, it identifies the entry.
  std::string key;
  std::string class_key;
  std::vector<int64_t> sizes{};
  std::string problem{};  // for people: "gemm bf16:16x4096 bf16:6144x4096.T"
  std::string driver_version{};
  std::string winner{};  // an id among the timings, not always the fastest; empty if none was right
  std::vector<Timing> timings{};

  /// An entry without a winner or timings.
  static TuningEntry of(const Problem& problem);
  /// Null if that variant was no candidate.
  [[nodiscard]] const Timing* find(std::string_view id) const;

  bool operator==(const TuningEntry&) const = default;
};

/// A problem's key with 256 for each alignment from 16 up, which an allocator gives by chance.
std::string fully_aligned(std::string key);

/// One line, without its line break.
std::string to_line(const TuningEntry& entry);
/// Empty if the line is damaged or of another version.
std::optional<TuningEntry> parse_line(std::string_view line);
/// The same, but quicker, since it leaves out the timings.
std::optional<TuningEntry> parse_line_head(std::string_view line);

}  // namespace aicf::core
