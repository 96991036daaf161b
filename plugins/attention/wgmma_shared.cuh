// What the producer and the consumers of the Hopper prefill kernel share.
#pragma once

#include <aicf/tile.cuh>

#include "scoring.cuh"

namespace aicf::attention {

struct WgmmaArguments {
  tile::TensorLoad<4> q, k, v;
  Jobs jobs;
  ScoreRule rule;
  int box_keys;     // that one load brings: a tile, or a part that lies within a page
  uint32_t* drawn;  // how many jobs have been drawn; null if they are dealt out
};

template <class T, int D, int Dv, int Consumers, int TileKeys, Masks TakenMasks>
struct WgmmaConfig {
  using Element = T;
  using QTile = tile::SharedTile<T, 64, D>;
  using KTile = tile::SharedTile<T, TileKeys, D>;
  using VTile = tile::SharedTile<T, TileKeys, Dv>;
  using Scores = tile::Accumulator<64, TileKeys>;
  using Sums = tile::Accumulator<64, Dv>;
  static constexpr Masks kMasks = TakenMasks;
  static constexpr int kConsumers = Consumers;
  static constexpr int kThreads = (Consumers + 1) * tile::kWarpgroupSize;
  static constexpr int kProducerRegisters = Consumers == 2 ? 24 : 32;
  static constexpr int kStages = 2;
  static constexpr int kSharedBytes =
      1024 + Consumers * sizeof(QTile) + kStages * (sizeof(KTile) + sizeof(VTile));
  static_assert(kSharedBytes <= tile::kMaxSharedBytes, "the tiles do not fit in shared memory");
};

template <class Config>
struct Rings {
  static constexpr int kReaders = 4 * Config::kConsumers;

  AICF_DEVICE explicit Rings(tile::SharedMemory shared)
      : values_landed(new_barrier(shared)),
        jobs(shared, kReaders + 3),
        q(shared, 4),
        k(shared, kReaders),
        v(shared, kReaders) {}

  tile::Barrier& values_landed;  // for a tile that the producer has yet to clean
  tile::Ring<Job, 3> jobs;       // a job without queries is the last
  tile::Ring<typename Config::QTile, Config::kConsumers> q;  // a stage for each consumer
  tile::Ring<typename Config::KTile, Config::kStages> k;
  tile::Ring<typename Config::VTile, Config::kStages> v;

 private:
  /// The ring that follows publishes it.
  static AICF_DEVICE tile::Barrier& new_barrier(tile::SharedMemory& shared) {
    tile::Barrier& barrier = *shared.take_small<tile::Barrier>();
    if (threadIdx.x == 0) barrier.initialise(1);
    return barrier;
  }
};

}  // namespace aicf::attention
