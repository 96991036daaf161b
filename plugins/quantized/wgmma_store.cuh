// A consumer's sums have the output's columns as their rows, so they turn around in shared memory.
#pragma once

#include <aicf/tile/mma.cuh>

#include "wgmma_stages.cuh"

namespace aicf::quantized {

/// A thread's share of 64 weight rows by up to 256 rows of a, laid out as an accumulator.
using Sums = float[WgmmaShape::kMostRows / 2];

template <class T>
class Store {
 public:
  AICF_DEVICE Store(const WgmmaArguments& arguments, Turnaround& memory, int unit)
      : arguments_(arguments), memory_(memory), unit_(unit) {}

  AICF_DEVICE void operator()(const Job& job, const Sums& sums) {
    const int column = job.first_column + unit_ * (arguments_.own_columns / kConsumers);
    arguments_.is_plain ? store_plain(job, column, sums) : store_by_quads(job, column, sums);
  }

  AICF_DEVICE void add_to_others(const Job& job, const Sums& sums, char* stages) const {
    constexpr int kPitch = WgmmaShape::kWeightRows + 4;
    share_sums(arguments_, job, stages, kPitch, [&](float* rows) {
#pragma unroll
      for (int first = 0; first < WgmmaShape::kMostRows; first += 16) {
        if (first >= job.rows) break;
        turn_around<kPitch>(sums + first / 2, rows + first * kPitch + unit_ * kUnit);
      }
    });
  }

 private:
  static AICF_DEVICE int strip() { return threadIdx.x / tile::kWarpSize % 4; }
  AICF_DEVICE float* next_buffer() { return memory_.buffers[turn_ ^= 1]; }
  AICF_DEVICE void meet() const { tile::sync_threads(1 + unit_, tile::kWarpgroupSize); }

  AICF_DEVICE void store_plain(const Job& job, int first_column, const Sums& sums) {
    constexpr tile::TileLayout kLayout{32, kUnit, 2};
    const tile::GlobalMatrix& out = arguments_.epilogue.out;
    const int lane = tile::lane_index();
    const int own_row = tile::index_in_warpgroup() / 8;
    const int column = first_column + lane % 8 * 8;
    const int rows_left = column < out.columns ? job.rows - own_row : 0;
    T* target = static_cast<T*>(out.data) + (job.first_row + own_row) * out.row_stride + column;
    const uint32_t written =
        kLayout.offset(lane % 8 + lane / 16 * 8, 16 * strip() + lane / 8 % 2 * 8);
    const uint32_t read = kLayout.offset(own_row, lane % 8 * 8);
    // Each round stores what the round before has read, and so never waits for a read.
    uint4 pieces[2] = {};
    int pending = 0;  // rows from the first piece's to the edge
    const auto store_pieces = [&] {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        if (16 * i >= pending) continue;
        *reinterpret_cast<uint4*>(target) = pieces[i];
        target += 16 * out.row_stride;
      }
    };
#pragma unroll
    for (int first = 0; first < WgmmaShape::kMostRows; first += 32) {
      if (first >= job.rows) break;
      char* buffer = reinterpret_cast<char*>(next_buffer());
#pragma unroll
      for (int row = 0; row < 32; row += 16) {
        const auto word = [&](int i) {
          const int at = (first + row) / 2 + 2 * i;
          return tile::Format<T>::pack({sums[at], sums[at + 1]});
        };
        tile::mma::store_transposed(buffer + written + row * 128,
                                    {word(0), word(1), word(2), word(3)});
      }
      store_pieces();
      meet();
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        pieces[i] = *reinterpret_cast<const uint4*>(buffer + read + i * 16 * 128);
      }
      pending = rows_left - first;
    }
    store_pieces();
  }

  AICF_DEVICE void store_by_quads(const Job& job, int first_column, const Sums& sums) {
    const Epilogue& epilogue = arguments_.epilogue;
    const int shift = epilogue.columns.is_gated ? 3 : 4;  // the quads of a row
#pragma unroll 1
    for (int first = 0; first < job.rows; first += 16) {
      float* buffer = next_buffer();
#pragma unroll
      for (int chosen = 0; chosen < WgmmaShape::kMostRows; chosen += 16) {
        if (chosen == first) turn_around<Turnaround::kPitch>(sums + chosen / 2, buffer);
      }
      meet();
#pragma unroll 1
      for (int i = tile::index_in_warpgroup(); i < min(16, job.rows - first) << shift;
           i += tile::kWarpgroupSize) {
        const int row = i >> shift;
        const int quad = i - (row << shift);
        const int column = first_column + 4 * quad;
        if (column >= epilogue.columns.n) continue;
        const auto* quads = reinterpret_cast<const float4*>(buffer + row * Turnaround::kPitch);
        epilogue.finish(job.expert, arguments_.jobs.has_weights(job), job.first_row + first + row,
                        column, quads[quad], quads[quad ^ kUnit / 8]);
      }
    }
  }

  /// Stores the sums of 16 rows of a. Plain stores in several branches would be merged into one,
  /// which indexes the registers at run time, and so moves them to local memory.
  template <int Pitch>
  static AICF_DEVICE void turn_around(const float* sums, float* rows) {
    const int lane = tile::lane_index();
    const uint32_t own =
        tile::shared_address(rows + lane % 4 * 2 * Pitch + 16 * strip() + lane / 4);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      asm volatile(
          "st.shared.f32 [%0], %1;" ::"r"(own + 4 * ((i / 4 * 8 + i % 2) * Pitch + i / 2 % 2 * 8)),
          "f"(sums[i])
          : "memory");
    }
  }

  const WgmmaArguments& arguments_;
  Turnaround& memory_;
  int unit_;
  int turn_ = 0;
};

}  // namespace aicf::quantized
