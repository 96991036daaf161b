#include "tactic.hpp"

namespace aicf::tensor_core {

Choice choose_tactic(const Shape& shape, const Problem& problem, const AicfDeviceInfo& device) {
  const sdk::Gemm& gemm = problem.gemm;
  const int64_t down = sdk::ceil_div(gemm.m, shape.rows);
  const int64_t across = sdk::ceil_div(gemm.n, shape.columns);
  const int64_t tiles = down * across * gemm.batches;
  const int64_t steps = sdk::ceil_div(gemm.k, shape.depth);
  Tactic tactic;
  if (shape.strategy == Strategy::kSplit) {
    const int64_t parts = std::clamp<int64_t>(device.sm_count / tiles, 1, sdk::ceil_div(steps, 4));
    (parts > 4 && steps > 64 ? tactic.groups : tactic.splits) =
        static_cast<int>(steps > 64 ? parts : std::min<int64_t>(parts, 4));
  } else if (shape.strategy != Strategy::kMmaSync && down % 2 == 0 && shape.columns >= shape.rows) {
    tactic.sharers.rows = 2;
  } else if (shape.strategy != Strategy::kMmaSync && across % 2 == 0) {
    tactic.sharers.columns = 2;
  }
  const int parts = tactic.splits * tactic.groups;
  const double step_cycles =
      (shape.rows * shape.columns / 32.0 + (shape.rows + shape.columns) / 2.0) * shape.depth *
      element_bytes(shape.inputs) / 128;
  const auto waves = static_cast<double>(sdk::ceil_div(tiles * parts, device.sm_count));
  const double finish =
      shape.strategy == Strategy::kSplit ? 2000 + shape.rows * shape.columns / 4.0 : 500;
  return {tactic, 3 + waves * (step_cycles * sdk::ceil_div(steps, parts) + finish) / 1700};
}

}  // namespace aicf::tensor_core
