// The tiles and the shared memory of the mma.sync and wgmma kernels, for them and for the planner.
#pragma once

#include "jobs.hpp"

namespace aicf::quantized {

/// How the mma.sync kernel is launched. A block has `row_warps` × `k_warps` warps.
struct MmaShape {
  static constexpr int kWarpRows = 32;  // of the weight

  /// The columns that a warp multiplies in one step, and the steps that it keeps in shared memory.
  static AICF_HOST_DEVICE constexpr int depth(Form form) { return form == Form::kHalf ? 64 : 128; }
  static AICF_HOST_DEVICE constexpr int stages(Form form) { return form == Form::kU4 ? 4 : 3; }
  static AICF_HOST_DEVICE constexpr int warp_bytes(Form form) {
    return form == Form::kU4 ? 2048 : 4096;
  }
  /// With 16, a thread has only 128 registers. `groups` is how many scales a row needs in a step.
  static AICF_HOST_DEVICE constexpr int most_warps(Form form, int tile_rows, int groups) {
    return form == Form::kHalf || tile_rows * groups > (groups == 1 ? 16 : 32) ? 8 : 16;
  }
  /// Of a row of a in a stage. The padding spreads neighbouring rows over the banks.
  static AICF_HOST_DEVICE constexpr int pitch(Form form) {
    return 2 * depth(form) + (form == Form::kFp8 ? 32 : 16);
  }

  int tile_rows = 8;  // of a: 8, 16 or 32
  int row_warps = 1;
  int k_warps = 4;  // a power of two
  int splits = 1;   // blocks of a cluster that share K

  [[nodiscard]] AICF_HOST_DEVICE int warps() const { return row_warps * k_warps; }
  [[nodiscard]] AICF_HOST_DEVICE int weight_rows() const { return row_warps * kWarpRows; }
  /// Of a row of partial sums, in floats.
  [[nodiscard]] AICF_HOST_DEVICE int sums_pitch() const { return weight_rows() + 4; }

  [[nodiscard]] Jobs jobs(const Problem& problem) const {
    return {problem, tile_rows, weight_rows()};
  }
  [[nodiscard]] int steps(const Problem& problem) const {
    return static_cast<int>(sdk::ceil_div(problem.k(), depth(problem.form()) * k_warps * splits));
  }
  [[nodiscard]] int buffers(const Problem& problem) const {
    return std::min(steps(problem), stages(problem.form()));
  }
  [[nodiscard]] int kept_rows(const Problem& problem) const {
    return static_cast<int>(std::min<int64_t>(tile_rows, problem.m()));
  }
  /// A barrier for each of `k_warps`, and the table of runs.
  [[nodiscard]] int front_bytes(const Problem& problem) const {
    return sdk::round_up(8 * k_warps + jobs(problem).table_bytes(), 128);
  }
  /// Each warp's weights, and then each k warp's rows.
  [[nodiscard]] int stage_bytes(const Problem& problem) const {
    const Form form = problem.form();
    return sdk::round_up(warps() * warp_bytes(form) + k_warps * kept_rows(problem) * pitch(form),
                         128);
  }
  [[nodiscard]] int shared_bytes(const Problem& problem) const {
    const int sums = k_warps * kept_rows(problem) * sums_pitch() * 4;
    return front_bytes(problem) + std::max(buffers(problem) * stage_bytes(problem), sums);
  }
};

/// How the wgmma kernel is launched.
struct WgmmaShape {
  static constexpr int kWeightRows = 128;
  static constexpr int kMostRows = 256;

  static AICF_HOST_DEVICE constexpr int depth(Form form) {
    return form == Form::kBothFp8 ? 128 : 64;
  }

  /// The loads that bring a stage's weights: one for each consumer, or one that they share.
  static AICF_HOST_DEVICE constexpr int weight_boxes(Form form) {
    return form == Form::kBothFp8 ? 1 : 2;
  }

  int tile_rows = kMostRows;  // of a: 16 or a multiple of 32, or of 64 if a is fp8
  int splits = 1;             // blocks of a cluster that share K; above 1, each takes one job
  int sharers = 1;  // or 2 blocks side by side, each of which loads half the rows of a for both
  int weight_rows = kWeightRows;  // of a block; with up to 128 rows in fp8, also 32 or 64

  [[nodiscard]] int cluster_size() const { return splits * sharers; }

  /// Of each block. Its loop needs two, or an even count if a is fp8. Those past the edge add
  /// zeros.
  [[nodiscard]] int steps(const Problem& problem) const {
    const auto needed =
        static_cast<int>(sdk::ceil_div(problem.k(), depth(problem.form()) * splits));
    return problem.form() == Form::kBothFp8 ? sdk::round_up(needed, 2) : std::max(needed, 2);
  }
  [[nodiscard]] Jobs jobs(const Problem& problem) const {
    return {problem, tile_rows, weight_rows * sharers};
  }
};

}  // namespace aicf::quantized
