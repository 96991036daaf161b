// Combines one float from each thread that works on a row. The order is fixed, so the result is
// deterministic, and every thread gets the same bits.
#pragma once

#include <aicf/engine/row_layout.hpp>
#include <aicf/tile/barrier.cuh>
#include <aicf/tile/threads.cuh>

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

/// The blocks of a cluster, or one block alone, which send each other floats in rounds. A block
/// leaves only after all that was sent to it has come, and reads no other block's memory.
class Cluster {
 public:
  /// With more `blocks` than 1, call `wait_for_peers` before the first round.
  AICF_DEVICE Cluster(void* scratch, int blocks)
      : barriers_(static_cast<tile::Barrier*>(scratch)), blocks_(blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks_ == 1) return;
    if (is_first_in_block()) {
      barriers_[0].initialise(1);
      barriers_[1].initialise(1);
      tile::Barrier::publish();
    }
    tile::arrive_in_cluster();
#endif
  }

  AICF_DEVICE int blocks() const { return blocks_; }
  AICF_DEVICE int rank() const {
#if __CUDA_ARCH__ >= 900
    return tile::rank_in_cluster();
#else
    return 0;
#endif
  }

  /// A block's shared memory may be written only once that block has set its barriers up.
  AICF_DEVICE void wait_for_peers() const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) tile::wait_for_cluster();
#endif
  }

 protected:
  AICF_DEVICE int64_t cluster_index() const {
#if __CUDA_ARCH__ >= 900
    return static_cast<unsigned>(tile::cluster_index());
#else
    return blockIdx.x;
#endif
  }

  /// Starts a round, and gives its board of `floats`. Two boards take turns, so that no barrier is
  /// needed between reading one and writing the next.
  AICF_DEVICE float* next_board(unsigned floats) {
    return reinterpret_cast<float*>(barriers_ + 2) + ++round_ % 2 * floats;
  }

  /// Writes the twin of `slot` in block `peer`.
  AICF_DEVICE void send([[maybe_unused]] float* slot, [[maybe_unused]] float value,
                        [[maybe_unused]] int peer) const {
#if __CUDA_ARCH__ >= 900
    barriers_[round_ % 2].send_to_block(peer, slot, value);
#endif
  }

  /// Waits until this round has brought the block so many floats. One thread `leads`.
  AICF_DEVICE void receive([[maybe_unused]] unsigned floats, [[maybe_unused]] bool leads) const {
#if __CUDA_ARCH__ >= 900
    tile::Barrier& barrier = barriers_[round_ % 2];
    if (leads) barrier.arrive_and_expect(floats * sizeof(float));
    barrier.wait_for_sends(round_ / 2 % 2);
    __syncwarp();
#endif
  }

  static AICF_DEVICE bool is_first_in_block() { return (threadIdx.x | threadIdx.y) == 0; }

 private:
  tile::Barrier* barriers_;  // two, and after them the boards
  int blocks_;
  unsigned round_ = ~0U;
};

/// Combines the lanes of a warp that differ in the bits from `first` up to, but not in, `end`.
template <unsigned Lanes = 32, class Combine>
AICF_DEVICE float combine_lanes(Combine combine, float value, unsigned first = 1,
                                unsigned end = Lanes) {
#pragma unroll
  for (unsigned distance = 1; distance < Lanes; distance *= 2) {
    const float other = __shfl_xor_sync(~0U, value, distance);
    if (distance >= first && distance < end) value = combine(value, other);
  }
  return value;
}

/// Combines `count` floats that lie `step` apart.
template <class Combine>
AICF_DEVICE float fold(Combine combine, const float* first, unsigned count, unsigned step) {
  float total = Combine::identity();
#pragma unroll 1
  for (unsigned i = 0; i < count; i += 4, first += 4 * step) {
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      total = combine(total, i + j < count ? first[j * step] : Combine::identity());
    }
  }
  return total;
}

/// The threads along x of a block, and of its cluster. They are whole warps, up to kMaxRowThreads
/// in a block alone, or a power of two of lanes. Each y is another group, if a group is a warp or
/// less. All threads make every call.
class LaneGroup : public Cluster {
 public:
  /// `scratch` is shared memory of kLaneScratchBytes.
  AICF_DEVICE explicit LaneGroup(void* scratch, int blocks = 1) : Cluster(scratch, blocks) {}

  AICF_DEVICE int size() const { return blockDim.x * blocks(); }
  AICF_DEVICE int lane() const { return rank() * blockDim.x + threadIdx.x; }
  AICF_DEVICE int64_t index() const { return cluster_index() * blockDim.y + threadIdx.y; }

  template <class Combine>
  AICF_DEVICE float combine(Combine combine, float value) {
    if (blockDim.x <= 32) return combine_lanes(combine, value, 1, blockDim.x);
    float* board = next_board(kMaxWarps + kMaxCluster);
    value = combine_lanes(combine, value);
    if (threadIdx.x % 32 == 0) board[threadIdx.x / 32] = value;
    __syncthreads();
    if (blocks() == 1) return fold_by_lanes<kMaxRowThreads / 32>(combine, board, blockDim.x / 32);
    float* inbox = board + kMaxWarps;
    if (threadIdx.x < blocks())
      send(&inbox[rank()], fold(combine, board, blockDim.x / 32, 1), threadIdx.x);
    receive(blocks(), threadIdx.x == 0);
    return fold_by_lanes<kMaxCluster>(combine, inbox, blocks());
  }

 private:
  static constexpr int kMaxWarps = kMaxThreads / 32;
  static_assert(16 + 8 * (kMaxWarps + kMaxCluster) <= kLaneScratchBytes);

  template <unsigned Most, class Combine>
  static AICF_DEVICE float fold_by_lanes(Combine combine, const float* values, unsigned count) {
    const unsigned at = threadIdx.x % Most;
    return combine_lanes<Most>(combine, at < count ? values[at] : Combine::identity());
  }
};

/// The threads along y of a block, and of its cluster. Each x is another group, so that a warp
/// reads neighbouring rows when those are what is contiguous. Both counts are powers of two, and y
/// is no fewer than the blocks.
class ColumnGroup : public Cluster {
 public:
  /// `scratch` is shared memory of column_scratch_bytes().
  using Cluster::Cluster;

  AICF_DEVICE int64_t first_index_in_block() const { return cluster_index() * blockDim.x; }

  template <class Combine>
  AICF_DEVICE float combine(Combine combine, float value) {
    if (blockDim.y == 1) return value;
    const unsigned columns = blockDim.x;
    const unsigned shift = max(__clz(columns) - 26, 0);  // a warp has 2^shift values of y
    const unsigned lines = blockDim.y >> shift;
    float* board = next_board((lines + blocks()) * columns) + threadIdx.x;

    value = combine_lanes(combine, value, columns, 32);
    if (threadIdx.y % (1U << shift) == 0) board[(threadIdx.y >> shift) * columns] = value;
    __syncthreads();
    if (blocks() == 1) return fold(combine, board, lines, columns);

    float* inbox = board + lines * columns;
    if (threadIdx.y < blocks())
      send(&inbox[rank() * columns], fold(combine, board, lines, columns), threadIdx.y);
    receive(blocks() * columns, is_first_in_block());
    return fold(combine, inbox, blocks(), columns);
  }
};

}  // namespace aicf::engine
