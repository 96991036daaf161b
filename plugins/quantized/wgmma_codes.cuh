// A lane's share of a stage's quantised weights, from shared memory to wgmma's left factor.
#pragma once

#include <aicf/tile/mma.cuh>

#include "wgmma_stages.cuh"

namespace aicf::quantized {

template <class T, Form F>
class Codes {
 public:
  /// Only starts the loads.
  AICF_DEVICE Codes(Stage<T, F>& stage, int unit) {
    const int lane = tile::lane_index();
    const int strip = threadIdx.x / tile::kWarpSize % 4;
    const auto* pairs = reinterpret_cast<const uint2*>(stage.scales) + unit * kUnit + 16 * strip;
    scales_[0] = pairs[lane / 4];
    scales_[1] = pairs[lane / 4 + 8];
    auto& weights = stage.weights[unit];
    if constexpr (F == Form::kU4) {
      *reinterpret_cast<uint4*>(words_) =
          reinterpret_cast<const uint4&>(weights(4 * strip + lane / 8, lane % 8 * 16));
    } else {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        words_[i] = reinterpret_cast<const uint16_t&>(
            weights(16 * strip + lane / 4 + i % 2 * 8, i / 2 * 8 + lane % 4 * 2));
      }
    }
  }

  /// The left factor of the stage's instruction `index`, from 0 to 3.
  AICF_DEVICE tile::mma::Fragment widen(int index) const {
    tile::mma::Fragment factor;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t scale = index < 2 ? scales_[i % 2].x : scales_[i % 2].y;
      if constexpr (F == Form::kU4) {
        const auto both = same_bits<Pair<T>>(scale);
        factor.quarters[i] = same_bits<uint32_t>(
            __hmul2(widen_u4<T>(words_[index], i, {both.x, both.x}), {both.y, both.y}));
      } else {
        const float2 pair = __half22float2(widen_fp8(words_[4 * index + i]));
        factor.quarters[i] = tile::Format<T>::pack(
            {pair.x * __uint_as_float(scale), pair.y * __uint_as_float(scale)});
      }
    }
    return factor;
  }

 private:
  alignas(16) uint32_t words_[F == Form::kU4 ? 4 : 16];
  uint2 scales_[2];  // of the lane's two rows
};

}  // namespace aicf::quantized
