// Combines one float from each thread that works on a row. The order is fixed, so the result is
// deterministic, and every thread gets the same bits.
#pragma once

#include <aicf/engine/row_layout.hpp>
#include <aicf/tile/barrier.cuh>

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

/// The threads along x of a block: a power of two. Each y is another group. It extends over
/// the blocks of a cluster, if there is one. All threads of a block make every call.
class LaneGroup {
 public:
  /// `scratch` is shared memory of group_scratch_bytes(). With more `blocks` than 1, call
  /// `wait_for_peers` before `combine`.
  AICF_DEVICE explicit LaneGroup(void* scratch, int blocks = 1)
      : barriers_(static_cast<tile::Barrier*>(scratch)), blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ == 1) return;
    if (is_first_in_block()) {
      barriers_[0].initialise(1);
      barriers_[1].initialise(1);
      tile::Barrier::publish();
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  AICF_DEVICE int size() const { return blockDim.x * blocks_; }
  AICF_DEVICE int lane() const { return (blockIdx.x & (blocks_ - 1)) * blockDim.x + threadIdx.x; }
  AICF_DEVICE int64_t index() const {
    return int64_t{blockIdx.x >> (31 - __clz(blocks_))} * blockDim.y + threadIdx.y;
  }

  /// A block's shared memory may be written only once that block has set its barriers up.
  AICF_DEVICE void wait_for_peers() const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
  }

  template <class Combine>
  AICF_DEVICE float combine(Combine combine, float value) {
    value = combine_lanes(combine, value, blockDim.x);
    if (size() <= 32) return value;

    // Two boards take turns, so that no barrier is needed between reading one and writing the next.
    const unsigned warps = static_cast<unsigned>(size()) / 32;
    float* board =
        reinterpret_cast<float*>(barriers_ + 2) + (round_ % 2 * blockDim.y + threadIdx.y) * warps;
    post(&board[static_cast<unsigned>(lane()) / 32], value, warps);
    ++round_;
    value = board[threadIdx.x & 31 & (warps - 1)];
#pragma unroll 1
    for (unsigned warp = threadIdx.x % 32 + 32; warp < warps; warp += 32) {
      value = combine(value, board[warp]);
    }
    return combine_lanes(combine, value, warps);
  }

 private:
  static AICF_DEVICE bool is_first_in_block() { return (threadIdx.x | threadIdx.y) == 0; }

  template <class Combine>
  static AICF_DEVICE float combine_lanes(Combine combine, float value, unsigned lanes) {
#pragma unroll
    for (unsigned distance = 1; distance < 32; distance *= 2) {
      const float other = __shfl_xor_sync(~0U, value, distance);
      if (distance < lanes) value = combine(value, other);
    }
    return value;
  }

  /// Writes a warp's value to its slot in every block, and waits for all the others. A block leaves
  /// only after all that was sent to it has come, and reads no other block's memory.
  AICF_DEVICE void post(float* slot, float value, [[maybe_unused]] unsigned warps) const {
    const int peer = threadIdx.x % 32;
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      tile::Barrier& barrier = barriers_[round_ % 2];
      if (is_first_in_block()) barrier.arrive_and_expect(warps * blockDim.y * sizeof(float));
      if (peer < blocks_) {
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                tile::address_in_block(tile::shared_address(slot), peer)),
            "f"(value), "r"(tile::address_in_block(barrier.address(), peer))
            : "memory");
      }
      barrier.wait(round_ / 2 % 2);
      return;
    }
#endif
    if (peer == 0) *slot = value;
    __syncthreads();
  }

  tile::Barrier* barriers_;  // two, and after them the boards
  int blocks_;
  unsigned round_ = 0;
};

/// The threads along y of a block, a power of two. Each x is another group, so that a warp reads
/// neighbouring rows when those are what is contiguous.
class ColumnGroup {
 public:
  ColumnGroup() = default;
  AICF_DEVICE ColumnGroup(void* /*scratch*/, int /*blocks*/) {}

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
