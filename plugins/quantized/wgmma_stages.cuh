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
  bool is_paired;
  int own_columns;  // of the output
  int weight_rows;
  int weight_bytes;  // in a stage
  int box_rows;      // that one load of a brings
  int stages;
  int stage_bytes;
  bool is_plain;  // the sums are only rounded, and go out 16 bytes at a time
  Epilogue epilogue;
};

template <class T, Form F>
struct Stage {
  static constexpr int kDepth = WgmmaShape::depth(F);
  static constexpr bool kHasScales = F != Form::kHalf;
  using Byte = __nv_fp8_e4m3;
  using Rows = tile::SharedTile<std::conditional_t<F == Form::kBothFp8, Byte, T>,
                                WgmmaShape::kMostRows, kDepth>;
  /// A tile of U4Tiles takes four lines.
  using Weights = std::conditional_t<
      F == Form::kU4, tile::SharedTile<Byte, kUnit / 4, 128>,
      tile::SharedTile<std::conditional_t<F == Form::kHalf, T, Byte>,
                       WgmmaShape::kWeightRows / WgmmaShape::weight_boxes(F), kDepth>>;

  /// They follow the weights, and only the tile's rows of them exist.
  AICF_DEVICE Rows& rows(const WgmmaArguments& arguments) {
    const int offset = F == Form::kBothFp8 ? arguments.weight_bytes : sizeof weights;
    return *reinterpret_cast<Rows*>(reinterpret_cast<char*>(weights) + offset);
  }

  /// Two for each weight row, one for each 32 columns: with u4, the scale in T over the based zero,
  /// and with fp8 an f32. If a is fp8, one for each of its rows.
  alignas(1024) uint32_t scales[256];
  Weights weights[WgmmaShape::weight_boxes(F)];
};

/// Lanes that touch a stage's scales arrive one by one. racecheck would not see that one lane's
/// arrival orders its whole warp.
struct StageBarriers {
  AICF_DEVICE void initialise(Form form, bool is_paired) {
    const int lanes = form == Form::kHalf ? 0 : tile::kWarpSize;
    full.initialise(1 + (form == Form::kBothFp8 ? 2 : 1) * lanes);
    empty.initialise(4 * kConsumers * (max(lanes, 1) + (is_paired ? 1 : 0)));
  }

  tile::Barrier full;   // the loads, and the scales
  tile::Barrier empty;  // the consumers, and each of the other block's consumer warps
  float block_scale;    // of the weights, if a is fp8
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

  /// To the next of every `kProducerWarps`th stage, counted anew in each lap.
  AICF_DEVICE int distance_to_next_own() const {
    return index_ + kProducerWarps < arguments_.stages
               ? kProducerWarps
               : arguments_.stages - index_ + index_ % kProducerWarps;
  }

  /// By at most a lap.
  AICF_DEVICE void advance(int count) {
    index_ += count;
    if (index_ < arguments_.stages) return;
    index_ -= arguments_.stages;
    parity_ ^= 1;
  }

 protected:
  const WgmmaArguments& arguments_;

 private:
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
    newest_ = &this->barriers();
    this->advance(1);
    return stage;
  }

  /// What `release` needs to give back the stage that was taken last.
  AICF_DEVICE StageBarriers* newest() const { return newest_; }

  /// A whole warp gives back a stage.
  AICF_DEVICE void release(StageBarriers* stage, bool condition = true) const {
    __syncwarp();
    stage->empty.arrive(condition && (Contents::kHasScales || tile::lane_index() == 0));
    // With a branch here, ptxas serialises the wgmma instructions around it.
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::
            "r"(tile::address_in_block(stage->empty.address(), tile::rank_in_cluster() ^ 1)),
        "r"(uint32_t{condition && this->arguments_.is_paired && tile::lane_index() == 0})
        : "memory");
  }

 private:
  StageBarriers* newest_ = nullptr;
};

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
