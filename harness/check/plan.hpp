// Which cases a variant is run on.
#pragma once

#include <span>
#include <vector>

#include "harness/check/bases.hpp"

namespace aicf::harness {

/// Cases that the variant accepts, cheapest first: the bases, and their mutations in lengths,
/// layouts, dtypes, attributes, aliasing and data. `quick` keeps a few small ones.
std::vector<Case> plan_cases(Subject& subject, std::span<const Base> bases, base::Random& random,
                             bool quick);

}  // namespace aicf::harness
