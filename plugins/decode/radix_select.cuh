#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::decode {

/// A block finds the k-th largest of some keys a byte at a time, from the top.
class RadixSelect {
 public:
  static constexpr int kBins = 256;

  /// `bins` is zeroed and aligned shared memory, with kBins for each byte that will be found.
  AICF_DEVICE RadixSelect(uint32_t* bins, uint32_t k) : bins_(bins), k_(k) {}

  /// The bytes so far, and then zeros.
  [[nodiscard]] AICF_DEVICE uint32_t found() const { return found_; }

  AICF_DEVICE void count(uint32_t key) const {
    if ((key ^ found_) >> shift_ < kBins) atomicAdd(&bins_[key >> shift_ & (kBins - 1)], 1U);
  }

  /// For all threads, once they have counted k keys or more. Each warp works the byte out alone.
  AICF_DEVICE void find_next_byte() {
    constexpr int kOwned = kBins / 32;
    __syncthreads();
    const unsigned lane = threadIdx.x % 32;
    const uint4* vectors = reinterpret_cast<const uint4*>(bins_ + lane * kOwned);
    const uint4 low = vectors[0];
    const uint4 high = vectors[1];
    const uint32_t owned[kOwned] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    uint32_t own = 0;
#pragma unroll
    for (int i = 0; i < kOwned; ++i) own += owned[i];
    uint32_t from_here = own;  // up to the last bin
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const uint32_t other = __shfl_down_sync(~0U, from_here, distance);
      if (lane + distance < 32) from_here += other;
    }
    uint32_t above = from_here - own;
    int bin = kOwned - 1;
#pragma unroll
    for (int i = kOwned - 1; i > 0; --i) {
      if (bin != i || above + owned[i] >= k_) continue;
      above += owned[i];
      bin = i - 1;
    }
    const int holder = 31 - __clz(__ballot_sync(~0U, from_here >= k_));
    found_ |= __shfl_sync(~0U, lane * kOwned + bin, holder) << shift_;
    k_ -= __shfl_sync(~0U, above, holder);
    shift_ -= 8;
    bins_ += kBins;
  }

 private:
  uint32_t* bins_;
  uint32_t k_;
  uint32_t found_ = 0;
  int shift_ = 24;
};

}  // namespace aicf::decode
