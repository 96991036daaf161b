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
  return spread.matrices * static_cast<double>(problem.weight_rows() * problem.k()) *
         weight_bytes(problem.form()) * kByteOfSm / static_cast<double>(device.sm_count);
}

/// Clusters of more than two blocks leave some SMs of each GPC unused.
int64_t usable_sms(const AicfDeviceInfo& device, int splits) {
  return splits <= 2 ? device.sm_count : sdk::ceil_div(device.sm_count * 9, 10);
}

double time_of(const Problem& problem, const ResidentShape& shape, const AicfDeviceInfo& device) {
  const auto k = static_cast<double>(problem.k());
  const double stages = shape.units_each * Units(problem).strips * k / Units::kWarps /
                        ResidentShape::depth(problem.form());
  const double stage = problem.form() == Form::kHalf ? 0.2 : problem.has_groups_of(128) ? 0.4 : 0.5;
  const double rows = 3e-5 * static_cast<double>(problem.m()) * k;
  const int batches = sdk::ceil_div(shape.units_each, shape.batch(problem));
  return kStart +
         overlapped({rows + stages * stage + 0.7 * (batches - 1),
                     memory_time(problem, Spread(problem, ResidentShape::kMostRows), device)});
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
double wgmma_step(Form form, double rows, int weight_rows) {
  const double width = rows * weight_rows / WgmmaShape::kWeightRows;
  switch (form) {
    case Form::kU4: return std::hypot(0.0023 * width, 0.245);
    case Form::kFp8: return std::hypot(0.0023 * width, 0.31);
    case Form::kHalf: return std::hypot(0.0023 * width, 0.18);
    default:  // with 64 rows, one consumer has nothing to take turns with
      return std::hypot(0.0031 * width, rows == 64 && weight_rows == 128 ? 0.24 : 0.17);
  }
}

double time_of(const Problem& problem, const WgmmaShape& shape, const AicfDeviceInfo& device) {
  const Spread spread(problem, shape.tile_rows);
  const double narrowest = problem.form() == Form::kBothFp8 ? 64 : 16;
  const double rows = spread.rows <= narrowest
                          ? narrowest
                          : std::ceil(spread.rows / (2 * narrowest)) * 2 * narrowest;
  const double width = rows * shape.weight_rows / WgmmaShape::kWeightRows;
  const double waves = std::ceil(spread.tiles * shape.jobs(problem).blocks * shape.sharers /
                                 static_cast<double>(device.sm_count));
  const double job = shape.steps(problem) * wgmma_step(problem.form(), rows, shape.weight_rows) +
                     0.3 + 0.002 * width;
  // Pairs move fewer bytes, which at the power limit buys clock speed.
  const double pairing = shape.sharers == 1 ? 1 : 0.98 + 0.03 / waves;
  // Each further tile of rows reads the weights again, from L2.
  const double memory =
      memory_time(problem, spread, device) *
      (problem.form() == Form::kBothFp8 ? 0.95 + 0.05 * spread.tiles / spread.matrices : 1);
  // Tiles that are taller than the rows leave room for fewer stages.
  return kStart + (shape.splits > 1 ? 1.8 * kCluster + 0.014 * width : 0) + 1e-4 * shape.tile_rows +
         overlapped({pairing * waves * job, memory});
}

std::vector<Plan> fastest_first(std::vector<Plan> plans) {
  std::ranges::stable_sort(plans, {}, &Plan::microseconds);
  return plans;
}

std::vector<Plan> wgmma_plans(const Problem& problem, const AicfDeviceInfo& device,
                              std::initializer_list<int> all_splits) {
  std::vector<Plan> plans;
  const auto add = [&](const WgmmaShape& shape) {
    const Jobs jobs = shape.jobs(problem);
    const int64_t blocks = int64_t{jobs.most_tiles} * jobs.blocks * shape.splits;
    if (shape.splits > 1 && blocks > usable_sms(device, shape.splits)) return;
    if (shape.sharers <= device.sm_count) plans.push_back({shape, time_of(problem, shape, device)});
  };
  for (int rows = 16; rows <= WgmmaShape::kMostRows; rows += std::min(rows, 32)) {
    if (problem.form() == Form::kBothFp8 && rows % 64 != 0) continue;
    const int narrowest =
        problem.form() == Form::kBothFp8 && rows <= 128 ? 32 : WgmmaShape::kWeightRows;
    for (int weight_rows = WgmmaShape::kWeightRows; weight_rows >= narrowest; weight_rows /= 2) {
      for (const int splits : all_splits) add({rows, splits, 1, weight_rows});
    }
    const bool is_widened = problem.form() == Form::kU4 || problem.form() == Form::kFp8;
    if (rows == WgmmaShape::kMostRows && !is_widened && *all_splits.begin() == 1) add({rows, 1, 2});
    if (rows >= problem.m()) break;
  }
  return fastest_first(std::move(plans));
}

}  // namespace

std::vector<Plan> plan_resident(const Problem& problem, const AicfDeviceInfo& device) {
  constexpr int kFewestStages = 4;
  constexpr int kMostStages = 8;
  const ResidentShape bare{0,
                           static_cast<int>(sdk::ceil_div(Units(problem).count, device.sm_count))};
  const int64_t stages = (device.shared_memory_per_block - bare.shared_bytes(problem)) /
                         ResidentShape::stage_bytes(problem);
  if (stages < kFewestStages) return {};
  const ResidentShape shape{
      static_cast<int>(std::min<int64_t>(stages - stages % ResidentShape::kCrews, kMostStages)),
      bare.units_each};
  return {{shape, time_of(problem, shape, device)}};
}

std::vector<Plan> plan_streamed(const Problem& problem, const AicfDeviceInfo& device) {
  const PartStarts starts = problem.part_starts();
  const auto is_even = [&](int start) {
    return start >= problem.n() || start % (2 * Units::kRows) == 0;
  };
  StreamedShape shape{.has_neighbours = Units(problem).count > device.sm_count &&
                                        is_even(starts.second) && is_even(starts.third)};
  const Units units = shape.units(problem);
  shape.units_each = static_cast<int>(sdk::ceil_div(units.count, device.sm_count));
  shape.stages = static_cast<int>(
      std::min<int64_t>(16, (device.shared_memory_per_block - shape.shared_bytes(problem)) /
                                (shape.stage_bytes(problem) + kRingBarrierBytes)));
  if (shape.stages < 2) return {};
  const auto steps =
      static_cast<double>(shape.units_each * sdk::ceil_div(problem.k(), StreamedShape::kDepth));
  const double step = 0.1 + 4e-6 * shape.stage_bytes(problem);
  return {{shape, kStart + 0.2 +
                      overlapped({steps * step,
                                  memory_time(problem, Spread(problem, StreamedShape::kMostRows),
                                              device)})}};
}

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
    for (int row_warps = 1; row_warps <= 8; ++row_warps) {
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
