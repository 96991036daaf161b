#include "plan.hpp"

#include <cmath>

namespace aicf::quantized {
namespace {

// Times are in microseconds. The constants come from races of all shapes against each other on an
// H100 and an H200. They only rank plans, and `aicf tune` corrects the ranking of the best.
constexpr double kStart = 2.3;             // a launch, the first loads and the last stores
constexpr double kCluster = 1;             // meeting the other blocks
constexpr double kByteOfSm = 1 / 22700.0;  // while all SMs read memory

/// The time of things that overlap: the longest, and a little more where others come near it.
double overlapped(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

double weight_bytes(Form form) { return form == Form::kU4 ? 0.52 : form == Form::kHalf ? 2 : 1; }

/// What the rows probably look like, if tokens pick their experts at random.
struct Spread {
  Spread(const Problem& problem, int tile_rows) {
    const auto m = static_cast<double>(problem.m());
    const auto experts = static_cast<double>(std::max<int64_t>(problem.experts(), 1));
    matrices = experts * (1 - std::pow(1 - 1 / experts, m));
    const double each = m / matrices;
    const double most = experts == 1 ? m : each + 2 * std::sqrt(each - 1 + 1e-9);
    tiles = matrices * (std::ceil(each / tile_rows) + std::ceil(most / tile_rows)) / 2;
    rows = m / tiles;
  }

  double matrices;  // that have rows
  double tiles;
  double rows;  // of a tile
};

double memory_time(const Problem& problem, const Spread& spread, const AicfDeviceInfo& device) {
  return spread.matrices * static_cast<double>(problem.weight.rows * problem.k()) *
         weight_bytes(problem.form()) * kByteOfSm / static_cast<double>(device.sm_count);
}

/// Clusters of more than two blocks leave some SMs of each GPC unused.
int64_t usable_sms(const AicfDeviceInfo& device, int splits) {
  return splits <= 2 ? device.sm_count : sdk::ceil_div(device.sm_count * 9, 10);
}

double time_of(const Problem& problem, const MmaShape& shape, const AicfDeviceInfo& device) {
  const Spread spread(problem, shape.tile_rows);
  const double blocks = spread.tiles * shape.jobs(problem).blocks * shape.splits;
  const double share = blocks / static_cast<double>(usable_sms(device, shape.splits));
  const double on_sm = std::ceil(share);
  const int warps_by_registers = shape.tile_rows == 8 ? 20 : shape.tile_rows == 16 ? 16 : 12;
  const int by_registers = warps_by_registers / shape.warps();
  const int64_t by_memory = device.shared_memory_per_sm / (shape.shared_bytes(problem) + 1024);
  const double resident = std::max<int64_t>(1, std::min<int64_t>(by_registers, by_memory));
  const double rounds = on_sm > 2 * resident ? on_sm / resident : std::ceil(on_sm / resident);
  // Where SMs hold several blocks, those with fewer start on the next kernel meanwhile.
  const double warps =
      shape.warps() * (share > 1 && resident > 1 ? (2 * on_sm + share) / 3 : on_sm);
  const double steps = shape.steps(problem);
  // What one warp's step takes of an SM: the weights, the products, and loading the rows.
  const double step = (problem.has_groups_of(128) ? 0.032 : 0.06) + 0.0021 * shape.tile_rows +
                      0.0048 * spread.rows / shape.row_warps;
  const double issue = warps * (steps * step + 0.1);
  const double latency = rounds * steps * (1.5 * step + 0.4) + 5.7 * (rounds - 1);
  const double own_loads = warps * steps * MmaShape::warp_bytes(problem.form()) * kByteOfSm / 1.5;
  return kStart + (shape.splits > 1 ? kCluster : 0) +
         overlapped({issue, latency, own_loads, memory_time(problem, spread, device)});
}

/// The products' time, and the least that a step takes however narrow they are.
double wgmma_step(Form form, double width) {
  switch (form) {
    case Form::kU4: return std::hypot(0.0023 * width, 0.245);
    case Form::kFp8: return std::hypot(0.0023 * width, 0.31);
    case Form::kHalf: return std::hypot(0.0023 * width, 0.18);
    default: return std::hypot(0.003 * width, 0.27);
  }
}

double time_of(const Problem& problem, const WgmmaShape& shape, const AicfDeviceInfo& device) {
  const Spread spread(problem, shape.tile_rows);
  const double narrowest = problem.form() == Form::kBothFp8 ? 64 : 16;
  const double width = spread.rows <= narrowest
                           ? narrowest
                           : std::ceil(spread.rows / (2 * narrowest)) * 2 * narrowest;
  const double waves =
      std::ceil(spread.tiles * shape.jobs(problem).blocks / static_cast<double>(device.sm_count));
  const double job = shape.steps(problem) * wgmma_step(problem.form(), width) + 0.3 + 0.002 * width;
  // Tiles that are taller than the rows leave room for fewer stages.
  return kStart + (shape.splits > 1 ? 0.7 * kCluster + 0.022 * width : 0) + 1e-4 * shape.tile_rows +
         overlapped({waves * job, memory_time(problem, spread, device)});
}

std::vector<Plan> fastest_first(std::vector<Plan> plans) {
  std::ranges::stable_sort(plans, {}, &Plan::microseconds);
  return plans;
}

std::vector<Plan> wgmma_plans(const Problem& problem, const AicfDeviceInfo& device,
                              std::initializer_list<int> all_splits) {
  std::vector<Plan> plans;
  for (int rows = 16; rows <= WgmmaShape::kMostRows; rows += std::min(rows, 32)) {
    if (problem.form() == Form::kBothFp8 && rows % 64 != 0) continue;
    for (const int splits : all_splits) {
      const WgmmaShape shape{rows, splits};
      const Jobs jobs = shape.jobs(problem);
      const int64_t blocks = int64_t{jobs.most_tiles} * jobs.blocks * splits;
      if (splits > 1 && blocks > usable_sms(device, splits)) continue;
      plans.push_back({shape, time_of(problem, shape, device)});
    }
    if (rows >= problem.m()) break;
  }
  return fastest_first(std::move(plans));
}

}  // namespace

std::vector<Plan> plan_mma(const Problem& problem, const AicfDeviceInfo& device) {
  const Spread spread(problem, 1 << 30);
  const double rows =
      problem.experts() > 1 ? spread.rows + 2 * std::sqrt(spread.rows) : spread.rows;
  const int tile_rows = rows <= 8 ? 8 : rows <= 16 ? 16 : 32;
  const int most_splits = device.compute_capability >= 90 ? 4 : 1;
  const int most_warps =
      MmaShape::most_warps(problem.form(), tile_rows, problem.has_groups_of(128) ? 1 : 4);
  std::vector<Plan> plans;
  for (int splits = 1; splits <= most_splits; splits *= 2) {
    for (int row_warps = 1; row_warps <= 8; row_warps *= 2) {
      for (int k_warps = 1; row_warps * k_warps <= most_warps; k_warps *= 2) {
        const MmaShape shape{tile_rows, row_warps, k_warps, splits};
        if (shape.warps() < 4 || shape.shared_bytes(problem) > device.shared_memory_per_block)
          continue;
        plans.push_back({shape, time_of(problem, shape, device)});
      }
    }
  }
  return fastest_first(std::move(plans));
}

std::vector<Plan> plan_wgmma(const Problem& problem, const AicfDeviceInfo& device) {
  return wgmma_plans(problem, device, {1});
}

std::vector<Plan> plan_split(const Problem& problem, const AicfDeviceInfo& device) {
  return wgmma_plans(problem, device, {2, 3, 4});
}

}  // namespace aicf::quantized
