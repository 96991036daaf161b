// What each GEMM kernel's file gives to the plugin.
#pragma once

#include <aicf/sdk.hpp>
#include <span>

#include "plan.hpp"

namespace aicf::quantized {

/// False if the device cannot run the shape's clusters.
bool load_kernel(const sdk::Call& call, const Problem& problem, const ResidentShape& shape);
bool load_kernel(const sdk::Call& call, const Problem& problem, const StreamedShape& shape);
bool load_kernel(const sdk::Call& call, const Problem& problem, const MmaShape& shape);
bool load_kernel(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape);

void launch(const sdk::Call& call, const Problem& problem, const ResidentShape& shape);
void launch(const sdk::Call& call, const Problem& problem, const StreamedShape& shape);
void launch(const sdk::Call& call, const Problem& problem, const MmaShape& shape);
void launch(const sdk::Call& call, const Problem& problem, const WgmmaShape& shape);

/// Loads the first of the plans that the device can run.
inline Plan load_first(const sdk::Call& call, const Problem& problem, std::span<const Plan> plans) {
  const auto load = [&](const auto& shape) { return load_kernel(call, problem, shape); };
  for (const Plan& plan : plans) {
    if (std::visit(load, plan.shape)) return plan;
  }
  throw sdk::Error(AICF_NOT_IMPLEMENTED, "the device has no room for this tactic's clusters");
}

struct PreparedPlan : sdk::Prepared {
  explicit PreparedPlan(Plan chosen) : plan(chosen) {}
  Plan plan;
};

/// A variant's tactics are its best plans.
inline std::unique_ptr<sdk::Prepared> prepare_tactic(const sdk::Call& call, const Problem& problem,
                                                     std::span<const Plan> plans) {
  return std::make_unique<PreparedPlan>(
      load_first(call, problem, plans.subspan(std::min<size_t>(call.tactic(), plans.size() - 1))));
}

inline void launch(const sdk::Call& call, const Problem& problem, const Plan& plan) {
  std::visit([&](const auto& shape) { launch(call, problem, shape); }, plan.shape);
}

}  // namespace aicf::quantized
