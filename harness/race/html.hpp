// The parts of the HTML report.
#pragma once

#include <string>
#include <string_view>

#include "harness/race/report.hpp"

namespace aicf::harness {

/// Makes text safe inside an element or a quoted attribute.
std::string escape_html(std::string_view text);

/// An SVG chart of each case's rate against its arithmetic intensity, with a caption. Empty if no
/// case does any arithmetic.
std::string roofline_figure(const Report& report);

}  // namespace aicf::harness
