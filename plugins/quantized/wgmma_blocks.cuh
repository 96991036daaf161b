// The wgmma kernel's consumers when the rows of a are fp8 too. Each step's sums are scaled and
// added outside the tensor cores, which serve the other consumer meanwhile.
//
// Here the rows of a are the left factor. A lane then needs two scales for its 64 sums. The other
// way round it would need 32, and shared memory has no time to spare for those.
#pragma once

#include <aicf/tile/accumulator.cuh>
#include <aicf/tile/row_store.cuh>

#include "wgmma_stages.cuh"

namespace aicf::quantized {

class BlockConsumer {
 public:
  using Contents = Stage<__nv_bfloat16, Form::kBothFp8>;

  AICF_DEVICE BlockConsumer(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : arguments_(arguments), ring_(arguments, stages, barriers), unit_(tile::warpgroup_index()) {}

  AICF_DEVICE void run(const RunStart* table, Turnaround* turnarounds) {
    for (int index = tile::cluster_index(); index < arguments_.jobs.count(table);
         index += tile::cluster_count()) {
      const Job job = arguments_.jobs.at(index, table);
      Sums sums[kParts];
#pragma unroll
      for (int part = 0; part < kParts; ++part) sums[part].clear();
      if (arguments_.jobs.has_weights(job)) {
        const int rows = tile::uniform(job.rows);
        rows > first_row(1)   ? multiply<2>(sums)
        : rows > first_row(0) ? multiply<1>(sums)
                              : multiply<0>(sums);
      }
      if (arguments_.splits > 1) {
        add_to_others(job, sums);
      } else if (arguments_.is_plain) {
        store_plain(job, sums);
      } else {
        store_by_quads(job, sums, turnarounds[unit_]);
      }
    }
  }

 private:
  static constexpr int kColumns = WgmmaShape::kWeightRows;
  static constexpr int kParts = WgmmaShape::kMostRows / (64 * kConsumers);
  using Sums = tile::Accumulator<64, kColumns>;

  /// The consumers take the tile's parts of 64 rows in turn.
  AICF_DEVICE int first_row(int part) const { return 64 * (kConsumers * part + unit_); }
  static AICF_DEVICE int strip() { return threadIdx.x / tile::kWarpSize % 4; }
  /// Within a part. The lane's other row is 8 further.
  static AICF_DEVICE int own_row() { return 16 * strip() + tile::lane_index() / 4; }

  template <int Parts>
  AICF_DEVICE void multiply(Sums (&sums)[kParts]) {
    using Weights = tile::SharedTile<Contents::Byte, kColumns, Contents::kDepth>;
#pragma unroll 1
    for (int left = arguments_.steps; left > 0; --left) {
      Contents& stage = ring_.take();
#pragma unroll
      for (int part = 0; part != Parts; ++part) {
        Sums step(first_row(part));
        step.add_product(stage.rows, reinterpret_cast<Weights&>(stage.weights).transposed());
        const uint32_t* own = stage.scales + first_row(part) + own_row();
        const float scales[] = {__uint_as_float(own[0]), __uint_as_float(own[8])};
        step.wait();
        if (part == Parts - 1) release(ring_.newest());
#pragma unroll
        for (int i = 0; i < Sums::kValues; ++i) {
          sums[part].values[i] = fmaf(step.values[i], scales[i / 2 % 2], sums[part].values[i]);
        }
      }
      if (Parts == 0) release(ring_.newest());
    }
  }

  AICF_DEVICE void store_plain(const Job& job, const Sums (&sums)[kParts]) const {
    const tile::GlobalMatrix& out = arguments_.epilogue.out;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      if (first_row(part) >= job.rows) break;
      tile::store_rows<__nv_bfloat16>(sums[part], out.columns - job.first_column, [&](int row) {
        row += first_row(part);
        return row < job.rows ? out.address<__nv_bfloat16>({job.first_row + row, job.first_column})
                              : nullptr;
      });
    }
  }

  /// Stores the lane's share of 16 columns, in asm for the reason that Store gives.
  template <int Pitch>
  static AICF_DEVICE void put(const float* sums, float* own_row) {
    const uint32_t own = tile::shared_address(own_row + tile::lane_index() % 4 * 2);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(own + 32 * (i % 2 * Pitch + i / 2)),
                   "f"(sums[2 * i]), "f"(sums[2 * i + 1])
                   : "memory");
    }
  }

  /// Each warp passes 16 by 16 sums at a time through a buffer of its own.
  AICF_DEVICE void store_by_quads(const Job& job, const Sums (&sums)[kParts],
                                  Turnaround& memory) const {
    constexpr int kPitch = 24;
    constexpr int kPatches = kColumns / 16;
    const int lane = tile::lane_index();
    float* own = &memory.buffers[0][0] + own_row() * kPitch;
#pragma unroll 1
    for (int patch = 0; patch < kParts * kPatches && first_row(patch / kPatches) < job.rows;
         ++patch) {
      __syncwarp();
#pragma unroll
      for (int chosen = 0; chosen < kParts * kPatches; ++chosen) {
        if (chosen == patch)
          put<kPitch>(sums[chosen / kPatches].values + chosen % kPatches * 8, own);
      }
      __syncwarp();
      const int column = job.first_column + patch % kPatches * 16 + lane % 4 * 4;
#pragma unroll 1
      for (int below = 0; below < 16; below += 8) {
        const int row = first_row(patch / kPatches) + own_row() + below;
        if (row >= job.rows || column >= arguments_.epilogue.columns.n) continue;
        arguments_.epilogue.finish(job.expert, arguments_.jobs.has_weights(job),
                                   job.first_row + row, column,
                                   reinterpret_cast<float4*>(own + below * kPitch)[lane % 4], {});
      }
    }
  }

  AICF_DEVICE void add_to_others(const Job& job, const Sums (&sums)[kParts]) const {
    constexpr int kPitch = kColumns + 8;
    share_sums(arguments_, job, ring_.memory(), kPitch, [&](float* rows) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (first_row(part) >= job.rows) break;
#pragma unroll
        for (int column = 0; column < kColumns; column += 16) {
          put<kPitch>(sums[part].values + column / 2,
                      rows + (first_row(part) + own_row()) * kPitch + column);
        }
      }
    });
  }

  const WgmmaArguments& arguments_;
  StageReader<Contents> ring_;
  int unit_;
};

}  // namespace aicf::quantized
