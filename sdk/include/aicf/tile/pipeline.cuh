// The pipeline of warp specialisation: a ring of stages in shared memory, which one producer thread
// fills and consumer warpgroups empty.
//
//   producer:  wait_until_empty ─► TMA loads into the stage          ... finish
//   consumer:  wait_until_full  ─► use the stage ─► release
#pragma once

#include <aicf/tile/barrier.cuh>
#include <aicf/tile/threads.cuh>

namespace aicf::tile {

/// `Stage` is a struct of shared tiles. Each thread has its own Pipeline, and its own place in it.
template <class Stage>
class Pipeline {
 public:
  /// A stage to fill, and the barrier that its loads report to.
  struct Slot {
    Stage& stage;
    Barrier& barrier;
  };

  /// A kernel that leaves the end of a Stage unused may cut it off, at a multiple of its alignment.
  struct Size {
    uint32_t depth;
    uint32_t stage_bytes = sizeof(Stage);
  };

  /// How many stages fit in `bytes` of shared memory. A pipeline needs two.
  static AICF_HOST_DEVICE constexpr uint32_t depth_for(uint32_t bytes,
                                                       uint32_t stage_bytes = sizeof(Stage)) {
    const uint32_t fitting = bytes / (stage_bytes + uint32_t{sizeof(Barriers)});
    return fitting < kWarpSize ? fitting : kWarpSize;
  }

  /// Takes all the shared memory that is left. Every thread of the block calls this together.
  /// `consumers` warpgroups read each stage. `sharers` neighbouring blocks of a cluster, a power of
  /// two, fill one another's stages by multicast.
  AICF_DEVICE Pipeline(SharedMemory& shared, int consumers, int sharers = 1)
      : Pipeline(shared, consumers, sharers, [] {}) {}

  /// The same, and each thread runs `meanwhile()` where it would otherwise wait for the others.
  template <class Meanwhile>
  AICF_DEVICE Pipeline(SharedMemory& shared, int consumers, int sharers, Meanwhile&& meanwhile)
      : Pipeline(shared, {depth_for(shared.bytes_left())}, consumers, sharers, meanwhile) {}

  /// The same, but it takes only what `size` says.
  template <class Meanwhile>
  AICF_DEVICE Pipeline(SharedMemory& shared, Size size, int consumers, int sharers,
                       Meanwhile&& meanwhile)
      : depth_(size.depth),
        stage_units_(size.stage_bytes / sizeof(Unit)),
        sharers_(sharers),
        stages_(shared.take<Unit>(depth_ * stage_units_)),
        barriers_(shared.take<Barriers>(depth_)) {
    static_assert(depth_for(kMaxSharedBytes) >= 2, "two stages do not fit in shared memory");
    // The lanes of a warp would initialise barriers one after another, so four warps share them.
    if (const uint32_t warp = warp_index(); warp < 4 && elect_one_lane()) {
#pragma unroll 1
      for (uint32_t stage = warp; stage < depth_; stage += 4) {
        barriers_[stage].full.initialise(1);
        barriers_[stage].empty.initialise(consumers * 4 * sharers);  // one arrival a warp
      }
      Barrier::publish();
    }
    if (sharers > 1) arrive_in_cluster();
    meanwhile();
    sharers > 1 ? wait_for_cluster() : __syncthreads();
  }

  /// Producer: the next stage. It counts as full when loads have brought `bytes` into it.
  AICF_DEVICE Slot wait_until_empty() { return wait_until_empty(stage_units_ * sizeof(Unit)); }
  AICF_DEVICE Slot wait_until_empty(uint32_t bytes) {
    const uint32_t index = advance_past(&Barriers::empty, 1);
    barriers_[index].full.arrive_and_expect(bytes);
    return {stage_at(index), barriers_[index].full};
  }

  /// Producer: its last call. A block must not exit while another may still signal its barriers.
  AICF_DEVICE void finish() {
    if (sharers_ == 1) return;
    for (uint32_t i = 0; i < depth_; ++i) advance_past(&Barriers::empty, 1);
  }

  /// Consumer: the next stage, once its loads have landed. It may hold several.
  AICF_DEVICE Stage& wait_until_full() { return stage_at(advance_past(&Barriers::full, 0)); }

  /// Consumer: gives back the oldest stage that it holds. Its products must have finished.
  AICF_DEVICE void release() {
    const uint32_t first_sharer = rank_in_cluster() & ~(sharers_ - 1);
    if (lane_index() < sharers_)
      barriers_[oldest_].empty.arrive_in_block(first_sharer + lane_index());
    if (++oldest_ == depth_) oldest_ = 0;
  }

  /// Consumer: steps over stages that another consumer takes. It must hold none, and must not wait
  /// for a stage before the other has seen all of those full.
  AICF_DEVICE void skip(uint32_t stages) {
    parity_ ^= (next_ + stages) / depth_ & 1;
    oldest_ = next_ = (next_ + stages) % depth_;
  }

 private:
  struct Barriers {
    Barrier full;
    Barrier empty;
  };
  struct alignas(Stage) Unit {};

  AICF_DEVICE Stage& stage_at(uint32_t index) const {
    return *reinterpret_cast<Stage*>(stages_ + index * stage_units_);
  }

  /// With a `lag` of 1 it waits for the lap before, which passes at once on a fresh barrier.
  AICF_DEVICE uint32_t advance_past(Barrier Barriers::* barrier, uint32_t lag) {
    const uint32_t index = next_;
    (barriers_[index].*barrier).wait(parity_ ^ lag);
    if (++next_ == depth_) {
      next_ = 0;
      parity_ ^= 1;
    }
    return index;
  }

  uint32_t depth_;
  uint32_t stage_units_;
  uint32_t sharers_;
  Unit* stages_;
  Barriers* barriers_;
  uint32_t next_ = 0;
  uint32_t parity_ = 0;
  uint32_t oldest_ = 0;
};

}  // namespace aicf::tile
