// The wgmma kernel's consumers when the rows of a are fp8 too. Each step's sums are scaled and
// added outside the tensor cores, which serve the other consumer meanwhile.
//
// Here the rows of a are the left factor. A lane then needs two scales for its 64 sums. The other
// way round it would need 32, and shared memory has no time to spare for those.
#pragma once

#include <aicf/tile/accumulator.cuh>

#include "job_queue.cuh"

namespace aicf::quantized {

class BlockConsumer {
 public:
  using Contents = Stage<__nv_bfloat16, Form::kBothFp8>;

  AICF_DEVICE BlockConsumer(const WgmmaArguments& arguments, char* stages, StageBarriers* barriers)
      : arguments_(arguments), ring_(arguments, stages, barriers), unit_(tile::warpgroup_index()) {}

  AICF_DEVICE void run(const RunStart* table, Turnaround* turnarounds) {
    for_each_job(arguments_, table, [&](const Job& job) {
      Sums sums[kParts];
#pragma unroll
      for (int part = 0; part < kParts; ++part) sums[part].clear();
      if (arguments_.jobs.has_weights(job)) {
        const int rows = tile::uniform(job.rows);
        rows <= first_row(0)           ? pass_stages()
        : arguments_.weight_rows == 32 ? multiply_narrow<32>(sums[0])
        : arguments_.weight_rows == 64 ? multiply_narrow<64>(sums[0])
        : rows <= first_row(1)         ? multiply_wide<1>(sums)
                                       : multiply_wide<2>(sums);
      }
      if (arguments_.splits > 1) {
        add_to_others(job, sums);
      } else if (arguments_.is_plain) {
        store_plain(job, sums, turnarounds[unit_]);
      } else {
        store_by_quads(job, sums, turnarounds[unit_]);
      }
    });
  }

 private:
  static constexpr int kColumns = WgmmaShape::kWeightRows;
  static constexpr int kParts = WgmmaShape::kMostRows / (64 * kConsumers);
  using Sums = tile::Accumulator<64, kColumns>;

  /// The consumers take the tile's parts of 64 rows in turn.
  AICF_DEVICE int first_row(int part) const { return 64 * (kConsumers * part + unit_); }
  static AICF_DEVICE int strip() { return threadIdx.x / tile::kWarpSize % 4; }
  AICF_DEVICE int end_of(const Job& job) const {
    return min(job.first_column + arguments_.own_columns, arguments_.epilogue.columns.n);
  }
  /// Within a part. The lane's other row is 8 further.
  static AICF_DEVICE int own_row() { return 16 * strip() + tile::lane_index() / 4; }

  /// The products of one part and one stage, which start at once.
  template <int Width>
  struct Step {
    AICF_DEVICE Step(const WgmmaArguments& arguments, int first_row, Contents& stage,
                     StageBarriers* own)
        : products(first_row), barriers(own) {
      using Weights = tile::SharedTile<Contents::Byte, Width, Contents::kDepth>;
      products.add_product(stage.rows(arguments),
                           reinterpret_cast<Weights&>(stage.weights).transposed());
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        scales[i] = __uint_as_float(stage.scales[first_row + own_row() + 8 * i]) * own->block_scale;
      }
    }

    AICF_DEVICE void add_to(Sums& sums) const {
#pragma unroll
      for (int i = 0; i < products.kValues; ++i) {
        sums.values[i] = fmaf(products.values[i], scales[i / 2 % 2], sums.values[i]);
      }
    }

    tile::Accumulator<64, Width> products;
    StageBarriers* barriers;
    float scales[2];
  };

  /// Only the scaling stands between one product and the next. The wait for a stage happens while
  /// the tensor cores work.
  template <int Parts>
  AICF_DEVICE void multiply_wide(Sums (&sums)[kParts]) {
    Contents* stage = &ring_.take();
#pragma unroll 1
    for (int left = arguments_.steps; left > 0; --left) {
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        Step<kColumns> step(arguments_, first_row(part), *stage, ring_.newest());
        if (part == Parts - 1 && left > 1) stage = &ring_.take();
        step.products.wait();
        if (part == Parts - 1) ring_.release(step.barriers);
        step.add_to(sums[part]);
      }
    }
  }

  /// A narrow tile leaves registers for two steps, so the first is scaled while the second is
  /// multiplied.
  template <int Width>
  AICF_DEVICE void multiply_narrow(Sums& sums) {
    Contents* stage = &ring_.take();
#pragma unroll 1
    for (int left = arguments_.steps; left > 0; left -= 2) {
      Step<Width> first(arguments_, first_row(0), *stage, ring_.newest());
      stage = &ring_.take();
      Step<Width> second(arguments_, first_row(0), *stage, ring_.newest());
      first.products.template wait<1>();
      ring_.release(first.barriers);
      first.add_to(sums);
      if (left > 2) stage = &ring_.take();
      second.products.wait();
      ring_.release(second.barriers);
      second.add_to(sums);
    }
  }

  AICF_DEVICE void pass_stages() {
#pragma unroll 1
    for (int left = arguments_.steps; left > 0; --left) {
      ring_.take();
      ring_.release(ring_.newest());
    }
  }

  /// Each warp passes 16 rows of 128 bytes at a time through a buffer of its own.
  AICF_DEVICE void store_plain(const Job& job, const Sums (&sums)[kParts],
                               Turnaround& memory) const {
    using T = __nv_bfloat16;
    constexpr tile::TileLayout kLayout{16, 64, sizeof(T)};
    const tile::GlobalMatrix& out = arguments_.epilogue.out;
    const int lane = tile::lane_index();
    char* buffer = reinterpret_cast<char*>(&memory) + strip() * kLayout.bytes();
    const int columns = end_of(job) - job.first_column - lane % 8 * 8;
#pragma unroll
    for (int piece = 0; piece < 2 * kParts; ++piece) {
      const int first = piece % 2 * 64;
      if (first_row(piece / 2) >= job.rows || first >= arguments_.own_columns) continue;
      __syncwarp();
#pragma unroll
      for (int column = 0; column < 64; column += 16) {
        const float* values = sums[piece / 2].values + (first + column) / 2;
        const auto word = [&](int i) {
          return tile::Format<T>::pack({values[2 * i], values[2 * i + 1]});
        };
        tile::mma::store_at<false>(
            tile::shared_address(buffer) + kLayout.offset(lane % 16, column + lane / 16 * 8),
            {word(0), word(1), word(2), word(3)});
      }
      __syncwarp();
      const int row = first_row(piece / 2) + 16 * strip() + lane / 8;
      T* target = out.address<T>({job.first_row + row, job.first_column + first + lane % 8 * 8});
      uint4 lines[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        lines[i] = *reinterpret_cast<const uint4*>(buffer +
                                                   kLayout.offset(4 * i + lane / 8, lane % 8 * 8));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i, target += 4 * out.row_stride) {
        if (first < columns && row + 4 * i < job.rows) *reinterpret_cast<uint4*>(target) = lines[i];
      }
    }
  }

  /// Stores the lane's share of 16 columns, in asm for the reason that Store gives. Stored in
  /// pairs, each sum would share a bank of registers with its addend, and take twice as long.
  template <int Pitch>
  static AICF_DEVICE void put(const float* sums, float* own_row) {
    const uint32_t own = tile::shared_address(own_row + tile::lane_index() % 4 * 2);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      asm volatile("st.volatile.shared.f32 [%0], %1;" ::"r"(own + 32 * (i / 2 % 2 * Pitch + i / 4) +
                                                            i % 2 * 4),
                   "f"(sums[i])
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
        if (row >= job.rows || column >= end_of(job)) continue;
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
