// Combines one float from each thread that works on a row. The order is fixed, so the result is
// deterministic, and every thread gets the same bits.
#pragma once

#include <aicf/engine/row_layout.hpp>

namespace aicf::engine {

struct Sum {
  static AICF_DEVICE float identity() { return 0.0F; }
  AICF_DEVICE float operator()(float a, float b) const { return a + b; }
};

/// Keeps NaN, which fmaxf would drop.
struct Max {
  static AICF_DEVICE float identity() { return __uint_as_float(0xFF800000U); }
  AICF_DEVICE float operator()(float a, float b) const {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
};

struct Min {
  static AICF_DEVICE float identity() { return -Max::identity(); }
  AICF_DEVICE float operator()(float a, float b) const {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
};

/// The threads along x of a block, and of the other blocks in its cluster: a power of two of lanes
/// in a warp, or whole warps. Up to a warp, each y is another group. All threads make every call.
class LaneGroup {
 public:
  static constexpr bool kTakesVectors = true;

  /// `blocks` is the size of the cluster. Above 1, call `wait_for_peers` before `combine`.
  AICF_DEVICE explicit LaneGroup(int blocks = 1) : blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) __cluster_barrier_arrive_relaxed();
#endif
  }

  AICF_DEVICE int size() const { return blockDim.x * blocks_; }
  AICF_DEVICE int lane() const { return rank() * blockDim.x + threadIdx.x; }
  AICF_DEVICE int64_t index() const {
    return int64_t{blockIdx.x >> (__ffs(blocks_) - 1)} * blockDim.y + threadIdx.y;
  }

  /// A block's shared memory may be written only once that block has started.
  AICF_DEVICE void wait_for_peers() const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) __cluster_barrier_wait();
#endif
  }

  template <class Combine>
  AICF_DEVICE float combine(Combine combine, float value) {
    value = combine_lanes(combine, value, blockDim.x);
    if (size() <= 32) return value;

    // Two boards take turns, so that no barrier is needed between reading one and writing the next.
    __shared__ float boards[2][32 * kMaxRowBlocks];
    float* board = boards[turn_ ^= 1];
    post(&board[lane() / 32], value);
    value = Combine::identity();
#pragma unroll 1
    for (int warp = threadIdx.x % 32; warp < size() / 32; warp += 32) {
      value = combine(value, board[warp]);
    }
    return combine_lanes(combine, value, 32);
  }

 private:
  AICF_DEVICE int rank() const { return blockIdx.x & (blocks_ - 1); }

  template <class Combine>
  static AICF_DEVICE float combine_lanes(Combine combine, float value, int lanes) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      if (distance < lanes) value = combine(value, __shfl_xor_sync(~0U, value, distance));
    }
    return value;
  }

  /// Writes a warp's value to its slot in every block, and waits for all others to do so. Since
  /// blocks write to their peers and read only at home, each may leave when it is done.
  AICF_DEVICE void post(float* slot, float value) const {
    const int peer = threadIdx.x % 32;
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      if (peer < blocks_) *static_cast<float*>(__cluster_map_shared_rank(slot, peer)) = value;
      __cluster_barrier_arrive();
      __cluster_barrier_wait();
      return;
    }
#endif
    if (peer == 0) *slot = value;
    __syncthreads();
  }

  int blocks_;
  int turn_ = 0;
};

/// The threads along y of a block, a power of two. Each x is another group, so that a warp reads
/// neighbouring rows when those are what is contiguous.
class ColumnGroup {
 public:
  static constexpr bool kTakesVectors = false;

  AICF_DEVICE explicit ColumnGroup(int /*blocks*/ = 1) {}

  AICF_DEVICE int size() const { return blockDim.y; }
  AICF_DEVICE int lane() const { return threadIdx.y; }
  AICF_DEVICE int64_t index() const { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
  AICF_DEVICE void wait_for_peers() const {}

  /// Folds the upper half of the threads onto the lower, until the first has all N results.
  template <class Combine, int N>
  AICF_DEVICE void combine_into_first(Combine combine, float (&values)[N]) const {
    __shared__ float board[N][kMaxThreads];
    const int slot = threadIdx.y * blockDim.x + threadIdx.x;
    for (int half = size() / 2; half > 0; half /= 2) {
      if (lane() >= half && lane() < 2 * half) {
#pragma unroll
        for (int i = 0; i < N; ++i) board[i][slot] = values[i];
      }
      __syncthreads();
      if (lane() < half) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          values[i] = combine(values[i], board[i][slot + half * blockDim.x]);
        }
      }
    }
  }

  template <class Combine>
  AICF_DEVICE float combine(Combine combine, float value) const {
    if (size() == 1) return value;
    __shared__ float results[kMaxThreads / 2];
    float values[1] = {value};
    combine_into_first(combine, values);
    if (lane() == 0) results[threadIdx.x] = values[0];
    __syncthreads();
    return results[threadIdx.x];
  }
};

}  // namespace aicf::engine
