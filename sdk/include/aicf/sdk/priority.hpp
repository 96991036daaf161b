// For variants that estimate their own time.
#pragma once

#include <aicf/abi.h>

#include <algorithm>
#include <cmath>

namespace aicf::sdk {

/// Maps 1 µs ... 100 s to a place in a priority band, in steps of 0.2%: the faster, the higher.
inline AicfPriority priority_for(double microseconds, AicfPriority band = AICF_PRIORITY_TUNED) {
  return band +
         static_cast<AicfPriority>(std::clamp(9900 - 500 * std::log(microseconds), 100.0, 9900.0));
}

}  // namespace aicf::sdk
