// The results of races, as tables and as JSON.
#pragma once

#include <span>

#include "cli/terminal.hpp"
#include "harness/race/report.hpp"

namespace aicf::cli {

/// A table of every variant in one case.
void print_case(const harness::CaseResult& result);

/// A table with one row a case, if there are several, and the mean speedup.
void print_summary(const harness::Report& report);

void print_report_json(const harness::Report& report);

void warn_of_faulty_variants(std::string_view problem,
                             std::span<const harness::VariantResult> variants);

}  // namespace aicf::cli
