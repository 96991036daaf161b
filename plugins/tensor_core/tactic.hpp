// Chooses how to launch a kernel on a problem, by a model of its time. The model also ranks the
// kernels when no timings are stored. Host code only, and a pure function of the problem.
#pragma once

#include <climits>
#include <vector>

#include "problem.hpp"

namespace aicf::tensor_core {

struct Choice {
  Tactic tactic;
  double microseconds;
};

/// Each tactic that the kernel can run on the problem, from the fastest on.
std::vector<Choice> all_choices(const Shape& shape, const GemmArguments& problem,
                                const AicfDeviceInfo& device, int most_blocks = INT_MAX);

Choice choose_tactic(const Shape& shape, const GemmArguments& problem,
                     const AicfDeviceInfo& device);

constexpr uint32_t kRacedTactics = 3;

/// What a race tries, so that it can correct the model: the model's choice, its best that divides K
/// in another way, and its best with other clusters or another width. Where a problem has no
/// such tactic, the next best stands in, so only one with fewer tactics gets a shorter list.
std::vector<Tactic> tactics_to_race(const Shape& shape, const GemmArguments& problem,
                                    const AicfDeviceInfo& device, int most_blocks = INT_MAX);

}  // namespace aicf::tensor_core
