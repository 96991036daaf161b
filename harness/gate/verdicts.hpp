// What the checker's reports mean to the gate.
#pragma once

#include <span>

#include "core/store/verdict.hpp"
#include "harness/check/check.hpp"

namespace aicf::harness {

/// `plugin_findings` concern the whole plugin. Of the key, it has the name and the fingerprint.
core::GateVerdict gate_verdict_on(const VariantReport& variant,
                                  std::span<const Finding> plugin_findings, double timeout);

/// Stores what a check found: each failure as a bar, and each pass of the very check that the gate
/// would make.
void remember_verdicts(const CheckReport& report, const CheckOptions& options);

}  // namespace aicf::harness
