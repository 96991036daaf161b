#pragma once

#include "harness/check/check.hpp"

namespace aicf::harness {

/// Gives each finding the shell command that shows it again, and as little else as can be.
void add_reproduce_commands(CheckReport& report, const CheckOptions& options);

}  // namespace aicf::harness
