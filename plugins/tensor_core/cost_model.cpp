// Time = fixed costs + the slowest of: one SM's tiles, all loads from L2, and all bytes from
// memory. The constants are in microseconds, and only their ratios matter. They come from timing
// the plausible tactics of some hundreds of bf16 shapes, and searching for values with which the
// model picks fast ones. So they need not be any one thing's true cost.
#include "cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace aicf::tensor_core {
namespace {

constexpr double kLaunch = 1.65;
constexpr double kNoRoomForNextKernel = 0.929;  // which then cannot set itself up during this one
constexpr double kShareB = 0.159;
constexpr double kShareA = 0.0261;
constexpr double kSplit = 0.308;
constexpr double kLargeSplit = 4;  // memory idles while an SM's only block adds up its tile
constexpr double kAddGroups = 1.79;
constexpr double kPerGroup = 0.0134;
constexpr double kRepack = 1.58;

// For a tile of 128 × 256, and a stage 128 bytes deep.
constexpr double kUnitTile = 128 * 256;
constexpr double kProduct = 0.592;
constexpr double kStore = 1.36;
constexpr double kAddend = 2.83;  // more
constexpr double kStreamKCost = 3;
constexpr double kStoreByPatches = 1.37;  // more
constexpr double kActivation = 3.58;      // more
constexpr double kSplitStore = 9.76;
constexpr double kSplitStoreFixed = 1.06;
constexpr double kSplitEpilogue = 5.46;  // more

constexpr double kPerStage = 0.0463;
constexpr double kLoadLatency = 0.811;
constexpr double kMisalignedLoad = 2.19;  // more, for lines that straddle 32-byte sectors
constexpr double kStraddledLoad = 0.274;  // more, for tiles that start inside a 128-byte line
constexpr double kCrowdedLoad = 1.26;     // times as long, where a cluster gathers the few blocks
constexpr double kStreamedLoad =
    2.12;  // times as much, for a factor over twice as large as the other

// Bytes per microsecond.
constexpr double kIntoOneSm = 2.63e5;
constexpr double kFromL2 = 1.68e7;
constexpr double kFromMemory = 4.01e6;
constexpr double kRepackRate = 1.27e6;

/// Limits that are close to one another slow each other down.
double soft_max(double x, double y, double z) {
  return std::cbrt(x * x * x + y * y * y + z * z * z);
}

double count(int64_t length, int64_t each) {
  return static_cast<double>(sdk::ceil_div(length, each));
}

/// The bytes of one factor in a stage, as they weigh on the SM and on L2.
struct Load {
  Load(const sdk::Matrix& matrix, bool along_k, int tile_lines, int sharers, int depth_bytes,
       bool pairs_up = false) {
    const int64_t lines = std::min<int64_t>(along_k ? tile_lines : sdk::round_up(tile_lines, 64),
                                            along_k ? matrix.rows : sdk::round_up(matrix.rows, 64));
    const auto bytes = static_cast<double>(lines * depth_bytes);
    double penalty = along_k || tile_lines % 64 == 0 ? 0 : kStraddledLoad;
    if (!(along_k ? matrix : matrix.transposed()).rows_aligned_to(32)) penalty = kMisalignedLoad;
    into_sm = bytes * (1 + penalty / sharers);
    from_l2 = bytes * (pairs_up && penalty == 0 ? 0.5 : (1 + penalty) / sharers);
  }

  double into_sm;
  double from_l2;
};

double stage_count(const Shape& shape, const Tactic& tactic, const AicfDeviceInfo& device) {
  const int columns = shape.takes_row_major_b() ? sdk::round_up(shape.columns, 64) : shape.columns;
  const int64_t staging =
      shape.strategy == Strategy::kSplit
          ? 0
          : shape.warpgroups * (columns == 192 || shape.rows == 192 ? 8192 : 16384);
  const int64_t bytes = device.shared_memory_per_sm / tactic.blocks_per_sm - 2048 - staging;
  return static_cast<double>(std::max<int64_t>(
      2, bytes / ((shape.rows + columns) * shape.depth * element_bytes(shape.inputs))));
}

double store_time(const Shape& shape, const sdk::Gemm& gemm) {
  const double tile = shape.rows * shape.columns / kUnitTile;
  const bool activates = gemm.attr.activation > AICF_ACTIVATION_RELU;
  if (shape.strategy == Strategy::kSplit) {
    const bool has_epilogue = gemm.c.present() || gemm.bias.present() || activates;
    return kSplitStoreFixed + (kSplitStore + (has_epilogue ? kSplitEpilogue : 0)) * tile *
                                  std::min(1.0, static_cast<double>(gemm.n) / shape.columns);
  }
  const bool is_long = !has_short_epilogue(gemm);
  const bool by_patches = is_long || !sdk::is_half(gemm.out.dtype) || !gemm.out.rows_aligned_to(16);
  return tile * (kStore + (by_patches ? kStoreByPatches : 0) + (activates ? kActivation : 0) +
                 (is_long ? kActivation : 0) + (gemm.c.present() ? kAddend : 0));
}

double memory_bytes(const sdk::Gemm& gemm) {
  double bytes = 0;
  for (const sdk::Matrix& matrix : {gemm.a, gemm.b, gemm.out}) {
    bytes += static_cast<double>(matrix.rows) * static_cast<double>(matrix.columns) *
             static_cast<double>(matrix.batch_stride != 0 ? matrix.batches : 1) *
             sdk::dtype_size(matrix.dtype);
  }
  return bytes;
}

double fixed_time(const GemmArguments& problem, const Tactic& tactic, bool fills_gpu) {
  double time = kLaunch + (fills_gpu ? kNoRoomForNextKernel : 0);
  if (tactic.sharers.rows > 1) time += kShareB;
  if (tactic.sharers.columns > 1) time += kShareA;
  if (tactic.splits > 1) time += kSplit;
  const auto repacked = static_cast<double>(problem.repacked_bytes);
  if (repacked > 0) time += kRepack + repacked / kRepackRate;
  if (tactic.groups > 1) {
    const auto sums = static_cast<double>(problem.workspace_bytes(tactic)) - repacked;
    time += kAddGroups + kPerGroup * tactic.groups + sums / kFromMemory;
  }
  return time;
}

}  // namespace

int clusters_at_one_block_per_sm(const Tactic& tactic, const AicfDeviceInfo& device) {
  // SMs come in pairs, in groups of uneven size, so clusters of more than two leave some unused.
  const int cluster = tactic.cluster_size();
  const auto sms = static_cast<int>(device.sm_count);
  if (cluster <= 2) return std::max(1, sms / cluster);
  return std::max(1, (cluster % 2 == 0 ? sms * 10 / 11 : sms * 9 / 10) / cluster);
}

double estimate_microseconds(const Shape& shape, const GemmArguments& problem, const Tactic& tactic,
                             const AicfDeviceInfo& device) {
  const sdk::Gemm& gemm = problem.gemm;
  const int cluster = tactic.cluster_size();
  const double jobs = count(gemm.m, shape.rows * tactic.sharers.rows) *
                      count(gemm.n, shape.columns * tactic.sharers.columns) *
                      static_cast<double>(gemm.batches) * tactic.groups;
  const double waves = tactic.stream_k
                           ? problem.stream_k(tactic).waves()
                           : std::ceil(jobs / clusters_at_one_block_per_sm(tactic, device));
  const double together = std::min<double>(tactic.blocks_per_sm, waves);
  const double steps = count(sdk::ceil_div(gemm.k, shape.depth), tactic.splits * tactic.groups);

  const int depth_bytes = shape.depth * element_bytes(shape.inputs);
  // Neighbouring blocks take tiles under one another. Their loads of b then cost L2 as little as if
  // they were shared, without a cluster.
  const bool pairs_up = cluster == 1 && gemm.m > 2 * shape.rows;
  const Load a(problem.a.matrix, problem.a.order == tile::Order::kRowMajor, shape.rows,
               tactic.sharers.columns, depth_bytes);
  const Load b(problem.b.matrix.transposed(), problem.b.order == tile::Order::kColumnMajor,
               shape.columns, tactic.sharers.rows, depth_bytes, pairs_up);
  const double tile = shape.rows * shape.columns / kUnitTile;
  const bool is_crowded = cluster > 2 && 2 * jobs * cluster <= static_cast<double>(device.sm_count);
  const double slowdown = shape.strategy == Strategy::kMmaSync ? 1.8 : 1;
  const double products =
      steps *
      soft_max(slowdown * kProduct * tile * depth_bytes / 128,
               kPerStage + (a.into_sm + b.into_sm) * (is_crowded ? kCrowdedLoad : 1) / kIntoOneSm,
               kLoadLatency / ((stage_count(shape, tactic, device) - 1) * together));
  const double store = store_time(shape, gemm);

  // Ping-pong hides every store but the last, unless two of them take longer than the products.
  const bool takes_turns = shape.strategy == Strategy::kPingPong;
  const double per_tile =
      takes_turns ? std::max(products, products / 2 + store) : products + store / together;
  const double from_l2 = a.from_l2 * (gemm.m > 2 * gemm.n ? kStreamedLoad : 1) +
                         b.from_l2 * (gemm.n > 2 * gemm.m ? kStreamedLoad : 1);
  const bool fills_gpu =
      2 * jobs * cluster > static_cast<double>(device.sm_count * tactic.blocks_per_sm);
  const bool is_large_split = shape.strategy == Strategy::kSplit && shape.warpgroups > 1;
  return fixed_time(problem, tactic, fills_gpu) + (is_large_split ? kLargeSplit : 0) +
         (takes_turns ? store : 0) + (tactic.stream_k ? kStreamKCost * tile : 0) +
         soft_max(waves * per_tile, jobs * cluster * steps * from_l2 / kFromL2,
                  memory_bytes(gemm) / kFromMemory);
}

}  // namespace aicf::tensor_core
