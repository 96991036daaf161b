// Time = fixed costs + for each run of waves, the slowest of: one SM's tiles, all loads from L2,
// and all bytes from memory. The device's description gives the rates.
#include "cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace aicf::tensor_core {
namespace {

constexpr double kUnitTile = 128 * 256;
constexpr double kProductBytesPerCycle = 4096;  // of an SM: rows × columns × bytes along K

/// Limits that are close to one another slow each other down.
double slowest(std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += limit * limit * limit * limit;
  return std::sqrt(std::sqrt(sum));
}

double count(int64_t length, int64_t each) {
  return static_cast<double>(sdk::ceil_div(length, each));
}

/// A host of ABI 1.0 states no rates, and then those of an H100 stand in.
struct Rates {
  explicit Rates(const AicfDeviceInfo& device) : sms(static_cast<double>(device.sm_count)) {
    if (!AICF_HAS_FIELD(AicfDeviceInfo, &device, memory_bandwidth) || device.clock_rate == 0 ||
        device.memory_bandwidth == 0 || device.l2_size == 0) {
      return;
    }
    cycles_per_microsecond = static_cast<double>(device.clock_rate) / 1e6;
    memory = static_cast<double>(device.memory_bandwidth) / static_cast<double>(device.clock_rate);
    l2_mebibytes = static_cast<double>(device.l2_size) / (1 << 20);
  }

  double sms;
  double cycles_per_microsecond = 1980;
  double memory = 1693;      // bytes in a cycle
  double l2_mebibytes = 50;  // more slices hold more, and also serve more
};

double bytes_of(const sdk::Matrix& matrix) {
  return static_cast<double>(matrix.rows) * static_cast<double>(matrix.columns) *
         static_cast<double>(matrix.batch_stride != 0 ? matrix.batches : 1) *
         sdk::dtype_size(matrix.dtype);
}

double memory_bytes(const sdk::Gemm& gemm) {
  return bytes_of(gemm.a) + bytes_of(gemm.b) + bytes_of(gemm.out);
}

/// The cycles that the tensor cores need.
double least_products(const sdk::Gemm& gemm, const Rates& rates) {
  return static_cast<double>(gemm.m * gemm.batches) * static_cast<double>(gemm.n) *
         static_cast<double>(gemm.k) * sdk::dtype_size(gemm.a.dtype) / kProductBytesPerCycle /
         rates.sms;
}

/// Its functions give cycles.
class Model {
 public:
  Model(const Shape& shape, const GemmArguments& problem, const Tactic& tactic,
        const AicfDeviceInfo& device, const Costs& costs)
      : shape_(shape),
        problem_(problem),
        gemm_(problem.gemm),
        tactic_(tactic),
        device_(device),
        costs_(costs),
        rates_(device),
        columns_(shape.columns - tactic.narrowing),
        tile_(shape.rows * columns_ / kUnitTile),
        depth_bytes_(shape.depth * element_bytes(shape.inputs)),
        jobs_(count(gemm_.m, int64_t{shape.rows} * tactic.sharers.rows) *
              count(gemm_.n, int64_t{columns_} * tactic.sharers.columns) *
              static_cast<double>(gemm_.batches) * tactic.groups),
        blocks_(jobs_ * tactic.cluster_size()) {}

  [[nodiscard]] double microseconds() const {
    const double at_once = clusters_at_one_block_per_sm(tactic_, device_);
    const Tile tile = one_tile();
    double cycles = fixed() + tile.store;
    if (tactic_.stream_k) {
      cycles += waves_of(tile, problem_.stream_k(tactic_).waves(), jobs_);
    } else {
      // Each SM gets an even share of memory, so a last wave does not overlap with the others.
      const double waves =
          std::floor(jobs_ / at_once / tactic_.blocks_per_sm) * tactic_.blocks_per_sm;
      const double rest = jobs_ - waves * at_once;
      if (waves > 0) cycles += waves_of(tile, waves, jobs_ - rest);
      if (rest > 0)
        cycles += waves_of(tile, std::ceil(rest / at_once), rest) + (waves > 0 ? between(tile) : 0);
    }
    return cycles / rates_.cycles_per_microsecond;
  }

 private:
  /// What one block's tile takes.
  struct Tile {
    double steps;
    double into_sm;      // bytes in a step
    double from_l2;      // the same
    double from_memory;  // bytes in all
    double store;
  };

  [[nodiscard]] Tile one_tile() const {
    const double down = count(gemm_.m, shape_.rows);
    const double across = count(gemm_.n, columns_);
    const Load a = load_of(problem_.a.matrix, problem_.a.order == tile::Order::kRowMajor,
                           shape_.rows, tactic_.sharers.columns);
    const Load b =
        load_of(problem_.b.matrix.transposed(), problem_.b.order == tile::Order::kColumnMajor,
                shape_.loaded_columns(tactic_, tile::Order::kColumnMajor), tactic_.sharers.rows);
    // Neighbouring blocks take tiles under one another. Their loads of b then cost L2 nearly as
    // little as if they were shared, without a cluster.
    const bool pairs_up = tactic_.cluster_size() == 1 && down > 1;
    const double a_share = share_of_load(across, tactic_.sharers.columns, costs_.merged_a);
    const double b_share =
        pairs_up ? costs_.paired : share_of_load(down, tactic_.sharers.rows, costs_.merged_b);
    const bool reloads_a = across > tactic_.sharers.columns;
    const bool reloads_b = down > tactic_.sharers.rows;
    const double b_again = pairs_up ? costs_.reloaded_paired : costs_.reloaded;
    const double reloaded = (reloads_a ? bytes_of(gemm_.a) * costs_.reloaded : 0) +
                            (reloads_b ? bytes_of(gemm_.b) * b_again : 0);
    return {.steps = count(sdk::ceil_div(gemm_.k, shape_.depth),
                           int64_t{tactic_.splits} * tactic_.groups),
            .into_sm = a.into_sm + b.into_sm,
            .from_l2 = a.from_l2 * a_share + b.from_l2 * b_share,
            .from_memory = (memory_bytes(gemm_) + reloaded) / blocks_,
            .store = store()};
  }

  /// What L2 serves of a load that so many blocks need. Some loads merge on their way there.
  [[nodiscard]] double share_of_load(double blocks, int sharers, double merged) const {
    if (sharers > 1) return costs_.multicast / (sharers * sharers);
    return blocks > 1 ? std::pow(std::min(blocks, rates_.sms / 4), -merged) : 1;
  }

  /// From the end of one tile's products to the start of the next one's, on one SM.
  [[nodiscard]] double between(const Tile& tile) const {
    if (shape_.strategy == Strategy::kPingPong) {  // unless two stores outlast the products
      return std::max(0.0, tile.store - tile.steps * costs_.products * least_step() / 2);
    }
    return tile.store + (shape_.can_split_k() ? costs_.restart : 0);
  }

  /// So many jobs in so many waves, but for the last store.
  [[nodiscard]] double waves_of(const Tile& tile, double waves, double jobs) const {
    const double blocks = jobs * tactic_.cluster_size();
    const double together = std::min<double>(tactic_.blocks_per_sm, waves);
    const double busy = blocks / (waves * rates_.sms);
    const double useful = std::min(1.0, static_cast<double>(gemm_.m) / shape_.rows);
    const double heat = 1 / (1 + costs_.heating / least_products(gemm_, rates_));
    const double products = least_step() * (shape_.strategy == Strategy::kMmaSync ? 1.8 : 1) *
                            (costs_.products + costs_.throttled * busy * useful * heat);
    const double step = slowest({products, costs_.per_stage + tile.into_sm / costs_.into_sm,
                                 costs_.load_latency / ((stages() - 1) * together)});
    const double one_sm = waves * tile.steps * step + (waves / together - 1) * between(tile);
    const double l2 = blocks * tile.steps * tile.from_l2 / (rates_.l2_mebibytes * costs_.from_l2);
    const double uneven = leaves_room() ? 0 : (1 - busy) * costs_.crowded;
    const double memory =
        blocks * tile.from_memory * (1 + uneven) / (rates_.memory * costs_.memory);
    return slowest({one_sm, l2, memory});
  }

  /// The bytes of one factor in a stage, as they weigh on the SM and on L2.
  struct Load {
    double into_sm;
    double from_l2;
  };

  [[nodiscard]] Load load_of(const sdk::Matrix& matrix, bool along_k, int tile_lines,
                             int sharers) const {
    const int64_t lines = std::min<int64_t>(along_k ? tile_lines : sdk::round_up(tile_lines, 64),
                                            along_k ? matrix.rows : sdk::round_up(matrix.rows, 64));
    const auto bytes = static_cast<double>(lines * depth_bytes_);
    double penalty = along_k ? 0 : costs_.across_k + (tile_lines % 64 == 0 ? 0 : costs_.straddled);
    const sdk::Matrix stored = along_k ? matrix : matrix.transposed();
    if (!stored.rows_aligned_to(128)) penalty += costs_.off_line;
    if (!stored.rows_aligned_to(32)) penalty = costs_.misaligned;
    return {bytes * (1 + penalty / sharers), bytes * (1 + penalty)};
  }

  [[nodiscard]] double stages() const {
    const int staging =
        shape_.warpgroups *
        (sdk::round_up(shape_.columns, 64) == 192 || shape_.rows >= 192 ? 8192 : 16384);
    const int64_t bytes = device_.shared_memory_per_sm / tactic_.blocks_per_sm - 2048 -
                          (shape_.can_split_k() ? 0 : staging);
    return static_cast<double>(
        std::max<int64_t>(2, bytes / shape_.stage_bytes(tactic_, problem_.b.order)));
  }

  /// For a next kernel like it.
  [[nodiscard]] bool leaves_room() const {
    return 2 * jobs_ <= clusters_at_one_block_per_sm(tactic_, device_) * tactic_.blocks_per_sm;
  }

  [[nodiscard]] double least_step() const {
    return shape_.rows * columns_ * depth_bytes_ / kProductBytesPerCycle;
  }

  [[nodiscard]] double store() const {
    const bool activates = gemm_.attr.activation > AICF_ACTIVATION_RELU;
    if (shape_.strategy == Strategy::kSplit) {
      const bool has_epilogue = gemm_.c.present() || gemm_.bias.present() || activates;
      return costs_.thin_store_fixed +
             (costs_.thin_store + (has_epilogue ? costs_.thin_epilogue : 0)) * tile_ *
                 std::min(1.0, static_cast<double>(gemm_.n) / shape_.columns);
    }
    const bool is_long = !problem_.has_short_epilogue();
    double cycles =
        shape_.strategy == Strategy::kWave ? wave_store(is_long) : persistent_store(is_long);
    if (activates) cycles += costs_.activation;
    if (tactic_.splits > 1) cycles += costs_.gather * (tactic_.splits - 1) / tactic_.splits;
    return costs_.store_fixed + cycles * tile_;
  }

  /// These two are for a unit tile.
  [[nodiscard]] double persistent_store(bool is_long) const {
    const bool by_tma = gemm_.out.rows_aligned_to(16);
    double cycles = costs_.store;
    if (is_long || !by_tma || !sdk::is_half(gemm_.out.dtype)) cycles += costs_.by_patches;
    if (!by_tma) cycles += gemm_.out.row_major() ? costs_.by_rows : costs_.by_elements;
    return cycles + (gemm_.c.present() ? costs_.addend : 0);
  }

  [[nodiscard]] double wave_store(bool is_long) const {
    if (tactic_.needs_add_groups()) return costs_.wave_store + costs_.by_quads;
    const sdk::Matrix lines = is_written_by_columns(gemm_.out) ? gemm_.out.transposed() : gemm_.out;
    double cycles = costs_.wave_store;
    if (is_long) cycles += costs_.by_quads;
    if (!lines.rows_aligned_to(8))
      cycles += lines.row_major() ? costs_.wave_by_rows : costs_.by_elements;
    return cycles + (gemm_.c.present() ? costs_.wave_addend : 0);
  }

  [[nodiscard]] double fixed() const {
    double cycles = costs_.launch;
    if (shape_.strategy == Strategy::kWave) cycles += costs_.wave_launch;
    if (!leaves_room()) cycles += costs_.no_room;
    if (tactic_.sharers.rows > 1) cycles += costs_.share_b;
    if (tactic_.sharers.columns > 1) cycles += costs_.share_a;
    if (tactic_.splits > 1) cycles += costs_.split * (tactic_.splits - 1);
    if (tactic_.stream_k) cycles += costs_.stream_k * tile_;
    const auto repacked = static_cast<double>(problem_.repacked_bytes);
    if (repacked > 0) cycles += costs_.repack + repacked / (costs_.repack_memory * rates_.memory);
    if (tactic_.relays) cycles += costs_.relay * tile_ * (tactic_.groups - 1);
    if (tactic_.needs_add_groups()) {
      const auto sums = static_cast<double>(problem_.workspace_bytes(tactic_)) - repacked;
      cycles += costs_.add_groups + costs_.per_group * tactic_.groups +
                sums / (costs_.group_sums * rates_.l2_mebibytes);
    }
    return cycles;
  }

  const Shape& shape_;
  const GemmArguments& problem_;
  const sdk::Gemm& gemm_;
  const Tactic& tactic_;
  const AicfDeviceInfo& device_;
  const Costs& costs_;
  Rates rates_;
  int columns_;
  double tile_;  // in unit tiles
  int depth_bytes_;
  double jobs_;
  double blocks_;  // that all jobs take together
};

}  // namespace

int clusters_at_one_block_per_sm(const Tactic& tactic, const AicfDeviceInfo& device) {
  // SMs come in pairs, in groups of uneven size, so clusters of more than two leave some unused.
  const int cluster = tactic.cluster_size();
  const auto sms = static_cast<int>(device.sm_count);
  if (cluster <= 2) return std::max(1, sms / cluster);
  const int used = cluster == 3 ? sms * 9 / 10 : sms * 10 / 11;
  return std::max(1, (cluster == 6 ? sms * 7 / 9 : used) / cluster);
}

double estimate_microseconds(const Shape& shape, const GemmArguments& problem, const Tactic& tactic,
                             const AicfDeviceInfo& device, const Costs& costs) {
  return Model(shape, problem, tactic, device, costs).microseconds();
}

double vendor_microseconds(const sdk::Gemm& gemm, const AicfDeviceInfo& device,
                           const Costs& costs) {
  const auto is_usual = [](const sdk::Matrix& matrix) {
    return sdk::is_half(matrix.dtype) && matrix.batches == 1 &&
           (matrix.rows_aligned_to(16) || matrix.transposed().rows_aligned_to(16));
  };
  if (!is_usual(gemm.a) || !is_usual(gemm.b) || !is_usual(gemm.out) || gemm.c.present() ||
      gemm.attr.activation != AICF_ACTIVATION_NONE) {
    return std::numeric_limits<double>::infinity();
  }
  const Rates rates(device);
  const double products = least_products(gemm, rates);
  const double memory = memory_bytes(gemm) / rates.memory;
  return (costs.vendor_launch +
          slowest({products * costs.vendor_products, memory * costs.vendor_memory})) /
         rates.cycles_per_microsecond;
}

}  // namespace aicf::tensor_core
