// What the wgmma kernel's producers and consumers share: its arguments, and a ring of stages whose
// size is known only at launch.
#pragma once

#include <aicf/tile/tensor_load.cuh>

#include "partial_sums.cuh"
#include "shapes.hpp"
#include "weights.cuh"

namespace aicf::quantized {

constexpr int kConsumers = 2;
constexpr int kProducerWarps = 4;
template <Form F>
constexpr int kProducerRegisters = F == Form::kBothFp8 ? 56 : 72;
/// The weight rows of each consumer.
constexpr int kUnit = WgmmaShape::kWeightRows / kConsumers;

struct WgmmaArguments {
  tile::TensorLoad<5> weights;  // [expert, half, row or strip, line of a strip, along]
  tile::TensorLoad<2> a;
  Jobs jobs;
  Scales scales;
  Scales a_scales;
  int steps;
  int splits;
  int box_rows;  // that one load of a brings
  int stages;
  int stage_bytes;
  bool is_plain;  // the sums are only rounded, and go out 16 bytes at a time
  Epilogue epilogue;
};

template <class T, Form F>
struct Stage {
  static constexpr int kDepth = WgmmaShape::depth(F);
  using Byte = __nv_fp8_e4m3;
  using Rows = tile::SharedTile<std::conditional_t<F == Form::kBothFp8, Byte, T>,
                                WgmmaShape::kMostRows, kDepth>;
  /// A tile of U4Tiles takes four lines.
  using Weights = std::conditional_t<
      F == Form::kU4, tile::SharedTile<Byte, kUnit / 4, 128>,
      tile::SharedTile<std::conditional_t<F == Form::kHalf, T, Byte>, kUnit, kDepth>>;

  Weights weights[kConsumers];
  /// Two for each weight row, one for each 32 columns: with u4, the scale in T over the based zero,
  /// and with fp8 an f32. If a is fp8, one for each of its rows.
  alignas(1024) uint32_t scales[256];
  Rows rows;  // only the tile's rows of it exist
};

struct StageBarriers {
  tile::Barrier full;   // the loads, and the scales
  tile::Barrier empty;  // each consumer warp
};

/// Two buffers through which a consumer turns its sums around: 16 rows in f32, or 32 in 16 bits.
struct Turnaround {
  static constexpr int kPitch = kUnit + 4;
  alignas(128) float buffers[2][16 * kPitch];
};

/// One thread's place in the ring.
template <class Contents>
class StagePlace {
 public:
  AICF_DEVICE StagePlace(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers,
                         int index)
      : arguments_(arguments), stages_(stages), barriers_(barriers), index_(index) {}

  AICF_DEVICE Contents& stage() const {
    return *reinterpret_cast<Contents*>(stages_ + index_ * arguments_.stage_bytes);
  }
  AICF_DEVICE char* memory() const { return stages_; }
  AICF_DEVICE StageBarriers& barriers() const { return barriers_[index_]; }
  AICF_DEVICE void wait_until_full() const { barriers().full.wait(parity_); }
  AICF_DEVICE void wait_until_empty() const { barriers().empty.wait(parity_ ^ 1); }

  /// By at most a lap.
  AICF_DEVICE void advance(int count) {
    index_ += count;
    if (index_ < arguments_.stages) return;
    index_ -= arguments_.stages;
    parity_ ^= 1;
  }

 private:
  const WgmmaArguments& arguments_;
  char* stages_;
  StageBarriers* barriers_;
  int index_;
  uint32_t parity_ = 0;
};

template <class Contents>
class StageReader : StagePlace<Contents> {
 public:
  AICF_DEVICE StageReader(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : StagePlace<Contents>(arguments, stages, barriers, 0) {}

  using StagePlace<Contents>::memory;

  /// The next stage, once it is full.
  AICF_DEVICE Contents& take() {
    this->wait_until_full();
    Contents& stage = this->stage();
    newest_ = &this->barriers().empty;
    this->advance(1);
    return stage;
  }

  /// What `release` needs to give back the stage that was taken last.
  AICF_DEVICE tile::Barrier* newest() const { return newest_; }

 private:
  tile::Barrier* newest_ = nullptr;
};

/// A whole warp gives back a stage.
AICF_DEVICE void release(tile::Barrier* empty, bool condition = true) {
  __syncwarp();
  empty->arrive(condition && tile::lane_index() == 0);
}

/// Both consumers end a job that the blocks of a cluster share. It is their only one, so the stages
/// are free, and `write` puts this block's sums there.
template <class Write>
AICF_DEVICE void share_sums(const WgmmaArguments& arguments, const Job& job, char* stages,
                            int pitch, Write write) {
  constexpr int kThreads = kConsumers * tile::kWarpgroupSize;
  const PartialSums parts{reinterpret_cast<float*>(stages), pitch, kUnit, 1, 0, arguments.splits};
  tile::sync_threads(1 + kConsumers, kThreads);
  write(parts.first);
  parts.finish<4>(arguments.epilogue, arguments.jobs, job, tile::rank_in_cluster(), kThreads);
}

}  // namespace aicf::quantized
