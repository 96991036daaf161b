// Takes a wave kernel's sums through the epilogue to the output. The ring of stages is free by
// then, so the whole tile passes through it:
//
//   short epilogue:  registers ──epilogue──► 16-bit tile ──► global
//   any other:       registers ──► f32 sums ──epilogue, in quads──► global
#pragma once

#include "quad.cuh"
#include "staged_tile.cuh"

namespace aicf::tensor_core {

struct WaveOutput {
  bool by_columns;
  /// For a short epilogue, these two are as the product is. For any other, they are turned so that
  /// their columns are the output's lines, since quads go down columns.
  tile::GlobalMatrix matrix;
  Epilogue epilogue;

  static WaveOutput of(const GemmArguments& problem, const Tactic& tactic) {
    if (tactic.needs_add_groups()) {
      return {true, tile::global_matrix(problem.partial_sums(tactic.groups)), {.is_short = false}};
    }
    sdk::Gemm gemm = problem.gemm;
    const bool by_columns = is_written_by_columns(gemm.out);
    const bool is_short = problem.has_short_epilogue();
    if (!is_short && !by_columns) gemm.transpose();
    return {by_columns, tile::global_matrix(gemm.out), Epilogue::of(gemm, is_short)};
  }
};

/// Each consumer thread makes one before its products, which hide the wait for what it reads.
template <class Config>
class WaveWriter {
  static constexpr int kRows = Config::kRows;
  static constexpr int kColumns = Config::kColumns;
  static constexpr int kValues = kColumns / 2;
  static constexpr int kConsumers = Config::kWarpgroups * tile::kWarpgroupSize;
  using Staged = StagedTile<kRows, kColumns, kConsumers>;
  using RowVector = tile::RowVector<kColumns>;

 public:
  union Staging {
    typename Staged::Buffer tile;  // of c, and then of the output
    float sums[kRows * kColumns + std::max(kRows, kColumns) * 4];
  };

  AICF_DEVICE WaveWriter(const WaveOutput& output, const Window& window)
      : output_(output),
        epilogue_(output.epilogue),
        window_(window),
        row_(tile::warp_index() * 16) {
    if (epilogue_.is_empty || !epilogue_.is_short) return;
    if (epilogue_.c.data != nullptr) staged(epilogue_.c).prefetch(window);
    const tile::GlobalMatrix& bias = epilogue_.bias;
    if (bias.row_stride != 0) {
      const int row = window.origin.row + row_ + tile::lane_index() / 4;
      bias_by_row_[0] = bias[bias.clamp({row, 0, window.origin.batch})];
      bias_by_row_[1] = bias[bias.clamp({row + 8, 0, window.origin.batch})];
    } else if (bias.data != nullptr) {
      RowVector::prefetch(bias, window.origin);
    }
  }

  /// All consumers call it. The warps whose rows are in the window bring their whole sums.
  AICF_DEVICE void store(float (&sums)[kValues]) const {
    const bool has_sums = row_ >= window_.first_row && row_ < window_.end_row;
    meet();  // no warp reads the ring any more
    if (!epilogue_.is_short) {
      if (has_sums) put_sums(sums);
      meet();
      store_quads();
      return;
    }
    if (epilogue_.c.data != nullptr) {
      staged(epilogue_.c).fetch(window_);
      meet();
    }
    if (has_sums) {
      if (!epilogue_.is_empty) apply_short(sums);
      staged(output_.matrix).put(sums, row_);
    }
    meet();
    staged(output_.matrix).send(window_);
  }

 private:
  static AICF_DEVICE void meet() { tile::sync_threads(1, kConsumers); }
  static AICF_DEVICE Staging& staging() { return *tile::SharedMemory().take<Staging>(); }

  AICF_DEVICE Staged staged(const tile::GlobalMatrix& matrix) const {
    return {staging().tile, matrix, output_.by_columns};
  }

  /// It rounds exactly as the general form does.
  AICF_DEVICE void apply_short(float (&sums)[kValues]) const {
    if (epilogue_.alpha != 1) {
#pragma unroll
      for (float& sum : sums) sum = __fmul_rn(sum, epilogue_.alpha);
    }
    if (epilogue_.c.data != nullptr) staged(epilogue_.c).add_to(sums, row_, epilogue_.beta);
    if (epilogue_.bias.row_stride != 0) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) sums[i] += bias_by_row_[i / 2 % 2];
    } else if (epilogue_.bias.data != nullptr) {
      RowVector(epilogue_.bias, window_.origin).template for_each<kValues>([&](int i, float term) {
        sums[i] += term;
      });
    }
    epilogue_.activate_short(sums);
  }

  /// Between the lines of the f32 sums, which are padded to spread a warp's writes over the banks.
  AICF_DEVICE int pitch() const { return (output_.by_columns ? kRows : kColumns) + 4; }

  AICF_DEVICE void put_sums(const float (&sums)[kValues]) const {
    constexpr tile::AccumulatorLayout kLayout{16, kColumns, 1};
    const auto offset = [&](tile::Coordinate at) {
      return output_.by_columns ? at.column * pitch() + at.row : at.row * pitch() + at.column;
    };
    float* first =
        staging().sums + offset({row_, 0}) + offset(kLayout.position(tile::lane_index(), 0));
#pragma unroll
    for (int i = 0; i < kValues; ++i) first[offset(kLayout.position(0, i))] = sums[i];
  }

  /// Here a row is a place along a line, and a column is a line. A thread has a quad of several
  /// lines in flight, since its epilogue may read global memory.
  AICF_DEVICE void store_quads() const {
    constexpr int kInFlight = 4;
    const auto turned = [&](int row, int column) {
      return output_.by_columns ? tile::Coordinate{row, column} : tile::Coordinate{column, row};
    };
    const tile::Coordinate origin = turned(window_.origin.row, window_.origin.column);
    const tile::Coordinate first = turned(window_.first_row, 0);
    const tile::Coordinate end = turned(window_.end_row, window_.columns);
    const uint32_t in_line = (end.row - first.row) / 4;
    const int stride = (end.column - first.column) / kInFlight;
#pragma unroll 1
    for (uint32_t index = threadIdx.x; index < in_line * stride; index += kConsumers) {
      const uint32_t line = tile::quotient(index, in_line);
      const int row = first.row + (index - line * in_line) * 4;
      const int column = first.column + line;
      Quads<kInFlight> quads{{},
                             {origin.row + row, origin.column + column, window_.origin.batch},
                             stride,
                             output_.matrix.columns,
                             output_.matrix};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        quads.add(
            i, *reinterpret_cast<float4*>(staging().sums + (column + i * stride) * pitch() + row));
      }
      if (!epilogue_.is_empty) epilogue_(quads);
      quads.store();
    }
  }

  const WaveOutput& output_;
  const Epilogue& epilogue_;
  Window window_;
  int row_;  // this warp's first, in the tile
  float bias_by_row_[2] = {};
};

}  // namespace aicf::tensor_core
