// A kernel's outline as the pieces of code that the templates put together.
#pragma once

#include "cli/outline.hpp"
#include "cli/templates.hpp"

namespace aicf::cli {

/// Sets the values and conditions that sdk/templates/README.md lists for an outline. The values
/// `body` and `grid` must be there already: a formula is passed only the lengths that it uses.
void write_outline(const Outline& outline, const core::Op& op, Templates& templates);

/// Whether C has a type for each operand that is written.
bool results_have_c_types(const Outline& outline);

}  // namespace aicf::cli
