// The rows of a, which each block of the resident kernel keeps whole, and normalises for itself.
#pragma once

#include <aicf/tile/async_copy.cuh>
#include <aicf/tile/convert.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/threads.cuh>
#include <bit>

#include "units.hpp"

namespace aicf::quantized {

constexpr int kMultipliers = ResidentShape::kWarps * tile::kWarpSize;

AICF_DEVICE void meet_multipliers() { tile::sync_threads(1, kMultipliers); }

class ResidentRows {
 public:
  explicit ResidentRows(const Problem& problem)
      : count(static_cast<int>(problem.m())),
        pitch(ResidentShape::pitch(problem)),
        data_(static_cast<const char*>(problem.a.data)),
        gain_(static_cast<const char*>(problem.gain.values.data)),
        stride_(2 * problem.a.row_stride),
        bytes_(static_cast<int>(2 * problem.k())),
        team_bits_(std::countr_zero(ResidentShape::kWarps / std::bit_ceil(unsigned(count)))),
        eps_(problem.gain.eps),
        gain_offset_(problem.gain.offset) {}

  AICF_DEVICE void prefetch_gain() const {
    if (gain_ != nullptr && threadIdx.x == 0) tile::prefetch(gain_, bytes_);
  }

  /// A *team* of warps takes each row.
  AICF_DEVICE void start_loading(char* rows) const {
    const auto copy = [&](char* target, const char* source, int first, int stride) {
#pragma unroll 2
      for (int byte = first; byte < pitch / 128 * 128; byte += stride) {
        tile::copy_piece_async<16>(target + byte, source + byte, byte < bytes_);
      }
    };
    if (const int row = team(); row < count) {
      copy(rows + row * pitch, data_ + row * stride_, first_byte(), team_bytes());
    }
    if (gain_ != nullptr) copy(rows + count * pitch, gain_, 16 * threadIdx.x, 16 * kMultipliers);
    tile::commit_copies();
  }

  /// `scratch` has a float for each warp. The warps must meet afterwards.
  template <class T>
  AICF_DEVICE void finish_loading(char* rows, float* scratch) const {
    tile::wait_for_own_copies<0>();
    if (gain_ != nullptr) {
      if (const int row = team(); row < count) {
        const float sum = sum_squares<T>(rows + row * pitch);
        const int warp = threadIdx.x / tile::kWarpSize % (1U << team_bits_);
        if (tile::lane_index() == 0) scratch[(row << team_bits_) + warp] = sum;
      }
      meet_multipliers();
      if (const int row = team(); row < count) {
        float sum = 0;
#pragma unroll
        for (int warp = 0; warp < ResidentShape::kWarps; ++warp) {
          if (warp >> team_bits_ == 0) sum += scratch[(row << team_bits_) + warp];
        }
        rescale<T>(rows + row * pitch, rows + count * pitch,
                   rsqrtf(__fdividef(sum, static_cast<float>(bytes_ >> 1)) + eps_));
      }
    }
  }

  int count;
  int pitch;

 private:
  AICF_DEVICE int team() const { return threadIdx.x / tile::kWarpSize >> team_bits_; }
  AICF_DEVICE int team_bytes() const { return 16 * tile::kWarpSize << team_bits_; }
  AICF_DEVICE int first_byte() const { return 16 * threadIdx.x & (team_bytes() - 1); }

  /// Of what this warp has loaded.
  template <class T>
  AICF_DEVICE float sum_squares(const char* row) const {
    float sums[2] = {};
#pragma unroll 2
    for (int byte = first_byte(); byte < bytes_; byte += team_bytes()) {
      const uint4 piece = *reinterpret_cast<const uint4*>(row + byte);
      const uint32_t words[] = {piece.x, piece.y, piece.z, piece.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float value = tile::unpack<T>(words[i / 2], i % 2);
        sums[i % 2] = fmaf(value, value, sums[i % 2]);
      }
    }
    float sum = sums[0] + sums[1];
#pragma unroll
    for (int lanes = 1; lanes < tile::kWarpSize; lanes *= 2)
      sum += __shfl_xor_sync(~0U, sum, lanes);
    return sum;
  }

  template <class T>
  AICF_DEVICE void rescale(char* row, const char* gain, float factor) const {
    const auto scaled = [&](uint32_t values, uint32_t gains) {
      const auto one = [&](int i) {
        return tile::unpack<T>(values, i) * factor * (gain_offset_ + tile::unpack<T>(gains, i));
      };
      return tile::Format<T>::pack({one(0), one(1)});
    };
#pragma unroll 2
    for (int byte = first_byte(); byte < bytes_; byte += team_bytes()) {
      uint4& place = *reinterpret_cast<uint4*>(row + byte);
      const uint4 piece = place;
      const uint4 gains = *reinterpret_cast<const uint4*>(gain + byte);
      place = {scaled(piece.x, gains.x), scaled(piece.y, gains.y), scaled(piece.z, gains.z),
               scaled(piece.w, gains.w)};
    }
  }

  const char* data_;
  const char* gain_;  // null without a norm
  int64_t stride_;
  int bytes_;      // of a row
  int team_bits_;  // the logarithm of a team's warps
  float eps_;
  float gain_offset_;
};

}  // namespace aicf::quantized
