// What a benchmark found, as plain values that the text, JSON and HTML reports all show.
#pragma once

#include <aicf/abi.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/race/race.hpp"

namespace aicf::harness {

struct VariantResult {
  std::string id;
  Side side = Side::contenders;
  int32_t priority = 0;  ///< what its `supported` answered
  Standing standing;
  double flops = 0;  ///< that it did, which for a sweep of memory is none
};

struct CaseResult {
  std::string name{};     ///< that a workload file gave it, if any
  std::string problem{};  ///< as it would be typed on the command line
  std::vector<std::pair<std::string, int64_t>> sizes{};
  double flops = 0;
  double bytes = 0;
  std::vector<VariantResult> variants{};  ///< the fastest first, and those without a time last
  std::string baseline_plugin{};          ///< empty if none ran
  std::string dispatched{};               ///< the id that dispatch would choose; empty if none
  bool verified = true;                   ///< false if the op has no reference
  Status status = AICF_OK;                ///< not OK if there is no best variant; `error` says why
  std::string error{};
  bool on_gpu = false;

  /// The name, if there is one, and the problem.
  [[nodiscard]] std::string title() const { return name.empty() ? problem : name + ": " + problem; }
  /// The winner of a side, or null.
  [[nodiscard]] const VariantResult* best(Side side = Side::contenders) const;
  [[nodiscard]] const VariantResult* find(std::string_view id) const;
  /// The baseline's time over the best contender's.
  [[nodiscard]] std::optional<double> speedup() const;
};

struct Report {
  std::string device;  ///< the model
  std::vector<CaseResult> cases;
  double sweep_bytes_per_second = 0;  ///< of a plain sweep of memory; 0 if it was not measured

  [[nodiscard]] bool on_gpu() const;
  /// Over the cases that have a speedup.
  [[nodiscard]] std::optional<double> geomean_speedup() const;
};

std::string_view outcome_name(Outcome outcome);

/// Four significant digits and a unit, such as "176.3 us".
std::string format_seconds(double seconds);

/// The columns that every table of times has: their headings, and one variant's cells.
std::vector<std::string> time_headings(bool on_gpu);
std::vector<std::string> time_cells(const CaseResult& result, const VariantResult& variant);

/// A rate in units of 10^12 a second, to three significant digits or more. Empty for zero.
std::string format_tera(double per_second);

/// One page that needs no other file and runs no script: speedups, a roofline, and every time.
std::string html_report(const Report& report);

}  // namespace aicf::harness
