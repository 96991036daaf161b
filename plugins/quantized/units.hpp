// How the resident and the streamed kernel share out a problem and their shared memory, for them
// and for the planner.
#pragma once

#include <aicf/tile/scheduler.hpp>

#include "problem.hpp"

namespace aicf::quantized {

constexpr int kRingBarrierBytes = 16;  // of a stage

/// Of some warps' sums for one strip and one row of a, with padding that spreads the banks.
AICF_HOST_DEVICE constexpr int sums_pitch(int warps) { return 16 * warps + 4; }

/// The 16 rows from `row` of one of the problem's weights.
struct Strip {
  int part;
  int row;
};

/// A *unit* is the strips whose sums are finished together: one, or two that are a gate and its up
/// rows, the halves of a head that is rotated, or just neighbours.
struct Units {
  static constexpr int kRows = 16;
  static constexpr int kWarps = 8;  // that share a stage

  explicit Units(const Problem& problem, bool has_neighbours = false)
      : is_gated(problem.is_gated),
        head_size(static_cast<int>(problem.heads.length)),
        apart(head_size != 0                ? head_size / 2
              : has_neighbours && !is_gated ? kRows
                                            : 0),
        strips(is_gated || apart != 0 ? 2 : 1),
        count(static_cast<int>(sdk::ceil_div(problem.n(), apart != 0 ? 2 * kRows : kRows))),
        starts(problem.part_starts()) {}

  /// Of the output, where the unit's first strip lies.
  [[nodiscard]] AICF_HOST_DEVICE int column_of(int unit) const {
    const int column = unit * kRows;
    return apart == 0 ? column : column + static_cast<int>(tile::quotient(column, apart)) * apart;
  }

  [[nodiscard]] AICF_HOST_DEVICE Strip strip(int unit, int index) const {
    if (is_gated) return {index, unit * kRows};
    const int column = column_of(unit) + index * apart;
    const int part = starts.part_of(column);
    return {part, column - starts.of(part)};
  }

  bool is_gated;
  int head_size;  // 0 if nothing is rotated
  int apart;      // the output's columns from a unit's first strip to its second
  int strips;     // of a unit
  int count;
  PartStarts starts;
};

struct ResidentShape {
  static constexpr int kMostRows = 8;
  /// Two crews take stages in turn, so that one multiplies while the other waits for its loads.
  static constexpr int kCrews = 2;
  static constexpr int kWarps = kCrews * Units::kWarps;
  static constexpr int kWarpBytes = 2048;  // of a stage's weights
  static constexpr int kStageBytes = Units::kWarps * kWarpBytes;
  static constexpr int kScaleBytes = 768;  // of a stage, for each group in 128 columns

  /// The columns that a warp takes of a stage.
  static AICF_HOST_DEVICE constexpr int depth(Form form) {
    return form == Form::kU4 ? 256 : form == Form::kFp8 ? 128 : 64;
  }
  static int groups(const Problem& problem) { return problem.has_groups_of(128) ? 1 : 4; }
  static int steps(const Problem& problem) {
    return static_cast<int>(sdk::ceil_div(problem.k(), Units::kWarps * depth(problem.form())));
  }
  /// Of a row of a. The padding spreads neighbouring rows over the banks.
  static int pitch(const Problem& problem) {
    const Form form = problem.form();
    return static_cast<int>(2 * sdk::round_up(problem.k(), depth(form))) +
           (form == Form::kFp8 ? 32 : 16);
  }
  static int stage_bytes(const Problem& problem) {
    return kStageBytes + groups(problem) * kScaleBytes + kRingBarrierBytes;
  }

  int stages = 0;      // as many for each crew
  int units_each = 1;  // of a block

  [[nodiscard]] int blocks(const Problem& problem) const {
    return sdk::ceil_div(Units(problem).count, units_each);
  }
  /// The units that are finished at once, with a thread for each result.
  [[nodiscard]] int batch(const Problem& problem) const {
    return std::min<int>(units_each, 2 * kMostRows / problem.m());
  }
  /// The floats that all warps leave for a batch.
  [[nodiscard]] int sums(const Problem& problem) const {
    return static_cast<int>(batch(problem) * problem.m()) * Units(problem).strips *
           sums_pitch(kWarps);
  }
  /// The ring, the sums, and the rows with the norm's gain.
  [[nodiscard]] int64_t shared_bytes(const Problem& problem) const {
    return int64_t{stages} * stage_bytes(problem) + int64_t{4} * sums(problem) +
           (problem.m() + (problem.gain.present() ? 1 : 0)) * pitch(problem);
  }
};

struct StreamedShape {
  static constexpr int kMostRows = 32;
  static constexpr int kDepth = 32 * Units::kWarps;  // the columns of a stage
  static constexpr int kStripBytes = 2 * kDepth * Units::kRows;

  int stages = 0;
  int units_each = 1;  // of a block
  bool has_neighbours = false;

  [[nodiscard]] Units units(const Problem& problem) const { return Units(problem, has_neighbours); }
  /// A unit's strips, and then the rows.
  [[nodiscard]] int stage_bytes(const Problem& problem) const {
    return units(problem).strips * kStripBytes +
           2 * kDepth * static_cast<int>(sdk::round_up(problem.m(), 8));
  }
  /// The ring, and a unit's sums.
  [[nodiscard]] int64_t shared_bytes(const Problem& problem) const {
    return stages * (stage_bytes(problem) + kRingBarrierBytes) +
           4 * problem.m() * units(problem).strips * sums_pitch(Units::kWarps);
  }
};

}  // namespace aicf::quantized
