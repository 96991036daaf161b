// The barriers of a ring of stages, for the kernels in which a block has an SM to itself and memory
// sets the pace.
#pragma once

#include <aicf/abi.h>

#include <aicf/tile/barrier.cuh>

#include "units.hpp"

namespace aicf::quantized {

/// One warp's place in the ring.
class Ring {
 public:
  AICF_DEVICE Ring(tile::SharedMemory& shared, int stages)
      : barriers_(shared.take<Barriers>(stages)), count_(stages) {}

  /// Every thread calls this, and then they meet.
  AICF_DEVICE void initialise(int arrivals_to_fill, int arrivals_to_empty) const {
    if (threadIdx.x >= count_) return;
    barriers_[threadIdx.x].full.initialise(arrivals_to_fill);
    barriers_[threadIdx.x].empty.initialise(arrivals_to_empty);
    tile::Barrier::publish();
  }

  AICF_DEVICE tile::Barrier& full() const { return barriers_[index].full; }
  AICF_DEVICE tile::Barrier& empty() const { return barriers_[index].empty; }
  AICF_DEVICE void wait_until_full() const { full().wait(parity_); }
  AICF_DEVICE void wait_until_empty() const { empty().wait(parity_ ^ 1); }
  /// By at most a lap.
  AICF_DEVICE void advance(int stages = 1) {
    index += stages;
    if (index < count_) return;
    index -= count_;
    parity_ ^= 1;
  }

  int index = 0;

 private:
  struct alignas(kRingBarrierBytes) Barriers {
    tile::Barrier full;
    tile::Barrier empty;
  };

  Barriers* barriers_;
  int count_;
  uint32_t parity_ = 0;
};

/// Bounds the stages that are on their way. Loads beyond what keeps memory busy only make all
/// others wait, such as those of the rows and of the kernel before.
class Window {
 public:
  /// For about `bytes_of_sm` on their way to each SM. `bytes` is what one stage of each block
  /// brings from memory.
  static int size(const AicfDeviceInfo& device, int64_t bytes_of_sm, int64_t bytes, int stages) {
    return static_cast<int>(
        std::min<int64_t>(stages, sdk::ceil_div(bytes_of_sm * device.sm_count, bytes)));
  }

  AICF_DEVICE Window(const Ring& start, int size) : oldest_(start), room_(size) {}

  /// Before each stage is loaded.
  AICF_DEVICE void make_room() {
    if (room_ > 0) {
      --room_;
    } else {
      oldest_.wait_until_full();
      oldest_.advance();
    }
  }

 private:
  Ring oldest_;
  int room_;
};

}  // namespace aicf::quantized
