// What the checker found, and its three forms: text, JSON and JUnit XML.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/store/verdict.hpp"
#include "harness/data/expected.hpp"

namespace aicf::harness {

/// What a finding breaks. docs/reference/checking.md describes each.
enum class Rule {
  load,
  exports,
  init,
  unload,
  samples,
  supported,
  prepare,
  launch,
  values,
  unwritten,
  precision,
  race,
  stale,
  workspace,
  bounds,
  inputs,
  environment,
  overflow,
  determinism,
  batch,
  threads,
  timed,
  stream,
  synchronises,
  allocates,
  capture,
  crash,
  hang
};

constexpr std::array<std::string_view, 28> kRuleNames{
    "load",   "exports", "init",         "unload",    "samples",     "supported", "prepare",
    "launch", "values",  "unwritten",    "precision", "race",        "stale",     "workspace",
    "bounds", "inputs",  "environment",  "overflow",  "determinism", "batch",     "threads",
    "timed",  "stream",  "synchronises", "allocates", "capture",     "crash",     "hang"};

constexpr std::string_view name_of(Rule rule) { return kRuleNames[static_cast<size_t>(rule)]; }

/// Whose fault a finding is.
enum class Cause {
  plugin,
  unknown,  ///< the plugin returned an error, as a right one may on a full or busy machine
  machine   ///< the checker ran out of memory, or was killed from outside
};

struct Finding {
  Rule rule = Rule::load;
  std::string message{};
  std::string problem{};  ///< the smallest case known to show it, written as a sample
  DataKind data = DataKind::noise;
  std::optional<Mismatch> mismatch{};
  std::vector<std::string> map{};    ///< where the wrong elements lie: a caption, then rows
  std::vector<std::string> notes{};  ///< clues, such as a change that makes the case pass
  std::string reproduce{};           ///< a shell command
  Cause cause = Cause::plugin;
  bool needs_whole_check = false;  ///< --case would run `problem` in another way, at its full size
};

/// For an error that the plugin returned.
Finding error_finding(Rule rule, std::string message);

enum class Verdict { passed, failed, not_checked };

/// Why a variant was not checked, where that is known to lie with it or with the options.
enum class Obstacle {
  none,
  no_op,
  no_reference,
  no_case,
  declined,  ///< it accepted some cases, and then none of them ran
  invalid_case,
  unreached_claim  ///< it passed every case, but none used one of its claims
};

/// How many of the cases that ran used each of a variant's claims, and each pair of them.
struct Coverage {
  struct Item {
    std::vector<std::string> names;
    size_t cases = 0;
  };
  std::vector<Item> claims{};
  std::vector<Item> pairs{};
};

/// Those that no case used, such as "bias" or "c with activation=relu".
std::vector<std::string> unreached(std::span<const Coverage::Item> items);

/// What a worker of the checker is asked to do.
enum class Task {
  list,       ///< load the plugin and name its variants
  lifecycle,  ///< load and unload it with no GPU in sight
  check,      ///< check some of its variants
  shrink,     ///< run cases smaller than a problem, until one kills the worker too
  cold,       ///< launch a problem from several threads, before anything else
  count       ///< begin a problem past 32 bits, to see whether the variant stops short
};

struct VariantReport {
  std::string id{};
  std::string op{};
  bool on_gpu = false;
  std::string fingerprint{};
  std::string gate_key{};  ///< its build, as a line of core::GateVerdict for the CPU
  size_t cases = 0;
  size_t failed_cases = 0;
  std::vector<Finding> findings{};
  std::string unchecked_reason{};
  Obstacle obstacle = Obstacle::none;
  double seconds = 0;
  Coverage coverage{};
  bool is_calibrated = false;  ///< its tolerances come from runs of the op's reference
  std::vector<core::GateSource> op_sources{};
  /// From the worker: problems that each need a process of their own.
  std::vector<std::pair<Task, std::string>> isolated_cases{};

  /// One that ran no case has not passed.
  [[nodiscard]] Verdict verdict() const;
};

struct PluginReport {
  std::string name{};
  std::string path{};
  std::vector<Finding> findings{};  ///< those that concern no one variant
  std::vector<VariantReport> variants{};
  std::vector<std::string> unchecked{};  ///< what this host had to leave out, a sentence each
  bool must_be_checked = false;          ///< whether anything not checked fails the whole check
};

struct CheckReport {
  uint64_t seed = 0;
  std::vector<PluginReport> plugins{};
  double seconds = 0;

  /// Each variant counts once, and so does each finding or omission of a plugin as a whole.
  [[nodiscard]] size_t count(Verdict verdict) const;
  /// Whether something that had to be checked was not.
  [[nodiscard]] bool incomplete() const;
  [[nodiscard]] bool ok() const { return count(Verdict::failed) == 0 && !incomplete(); }
};

std::string_view name_of(Verdict verdict);
Verdict verdict_of(const PluginReport& plugin);

/// A finding as lines of text. `op` is empty for one that concerns no variant.
std::string to_text(const Finding& finding, std::string_view op);
std::string to_text(const CheckReport& report);
std::string to_json(const CheckReport& report);
std::string to_junit(const CheckReport& report);

}  // namespace aicf::harness
