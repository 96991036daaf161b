// A pipeline of fixed depth within one block. A kernel may have several, each with its own
// producer, so that operands come and go at their own pace. A stage may also be a plain struct that
// a thread writes, such as a job that one warp works out for all the others.
#pragma once

#include <aicf/tile/barrier.cuh>
#include <aicf/tile/threads.cuh>

namespace aicf::tile {

/// Each thread has its own Ring, and its own place in it.
template <class Stage, int Depth>
class Ring {
 public:
  /// A stage to fill, and the barrier that says when it is full.
  struct Slot {
    Stage& stage;
    Barrier& barrier;
  };

  /// Every thread of the block calls this together. `readers` warps take each stage.
  AICF_DEVICE Ring(SharedMemory& shared, int readers)
      : barriers_(shared.take_small<Barriers>(Depth)),
        stages_(alignof(Stage) < 128 ? shared.take_small<Stage>(Depth)
                                     : shared.take<Stage>(Depth)) {
    if (threadIdx.x < Depth) {
      barriers_[threadIdx.x].full.initialise(1);
      barriers_[threadIdx.x].empty.initialise(readers);
      Barrier::publish();
    }
    __syncthreads();
  }

  /// Producer: the next stage. It counts as full when loads have brought `bytes` into it.
  AICF_DEVICE Slot wait_until_empty(uint32_t bytes = sizeof(Stage)) {
    const Slot slot = claim();
    slot.barrier.arrive_and_expect(bytes);
    return slot;
  }

  /// Producer: the next stage. It counts as full once one thread has arrived at its barrier.
  AICF_DEVICE Slot claim() {
    const uint32_t index = advance_past(&Barriers::empty, 1);
    return {stages_[index], barriers_[index].full};
  }

  /// Reader: the next stage, once it is full. It may hold several.
  AICF_DEVICE Stage& wait_until_full() { return stages_[advance_past(&Barriers::full, 0)]; }

  /// Reader: a whole warp gives back the newest stage that it has taken, or the one `age` before.
  AICF_DEVICE void release(uint32_t age = 0) {
    __syncwarp();
    barriers_[(place_ + 2 * Depth - 1 - age) % Depth].empty.arrive(lane_index() == 0);
  }

  /// Reader: steps over stages that others take. That is safe if it always takes the same stages.
  AICF_DEVICE void skip(uint32_t stages) { place_ = (place_ + stages) % (2 * Depth); }

 private:
  struct Barriers {
    Barrier full;
    Barrier empty;
  };

  /// With a `lag` of 1 it waits for the lap before, which passes at once on a fresh barrier.
  AICF_DEVICE uint32_t advance_past(Barrier Barriers::* barrier, uint32_t lag) {
    const uint32_t index = place_ % Depth;
    (barriers_[index].*barrier).wait(place_ / Depth ^ lag);
    place_ = (place_ + 1) % (2 * Depth);
    return index;
  }

  Barriers* barriers_;
  Stage* stages_;
  uint32_t place_ = 0;  // within two laps, after which the barriers' phases repeat
};

}  // namespace aicf::tile
