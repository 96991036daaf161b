// The parts of a job's sums, which warps and the blocks of a cluster leave in shared memory when
// they share K. They are added in a fixed order.
#pragma once

#include <aicf/tile/shared.cuh>
#include <aicf/tile/threads.cuh>

#include "epilogue.cuh"

namespace aicf::quantized {

AICF_DEVICE int log2_of(int power_of_two) { return 31 - __clz(power_of_two); }

/// tile::sync_cluster for writes to shared memory alone, which needs no fence across the GPU.
AICF_DEVICE void sync_cluster_shared() {
#if __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  tile::meet_cluster();
#else
  tile::sync_cluster();
#endif
}

/// [part][row of a][the block's weight row], in each block of the cluster.
struct PartialSums {
  /// The block's `threads` lowest threads call this, once they have met after writing their parts.
  /// Each asks for `AtOnce` quads before it waits for any.
  template <int AtOnce>
  AICF_DEVICE void finish(const Epilogue& epilogue, const Jobs& jobs, const Job& job, int split,
                          int threads) const {
    meet_cluster(/*with_writes=*/true);
    const int quads = jobs.block_columns / 4;  // of a row
    const int count = job.rows * quads;
    const int stride = threads * splits;
    const auto row_of = [&](int quad) { return static_cast<int>(tile::quotient(quad, quads)); };
    const auto column_of = [&](int quad) { return (quad - row_of(quad) * quads) * 4; };
    const auto offset_of = [&](int quad) {
      return row_of(quad) * pitch + epilogue.columns.local_of(column_of(quad), unit);
    };
#pragma unroll 1
    for (int quad = threadIdx.x + split * threads; quad < count;) {
      int offsets[AtOnce];
#pragma unroll
      for (int i = 0; i < AtOnce; ++i) offsets[i] = offset_of(min(quad + i * stride, count - 1));
      float4 totals[AtOnce] = {};
      add(offsets, totals);
#pragma unroll 1
      for (int i = 0; i < AtOnce && quad < count; ++i, quad += stride) {
        float4 partners[1] = {};
        if (epilogue.columns.is_gated) add({offset_of(quad) + unit / 2}, partners);
        const int column = job.first_column + column_of(quad);
        if (column < epilogue.columns.n) {
          epilogue.finish(job.expert, jobs.has_weights(job), job.first_row + row_of(quad), column,
                          totals[0], partners[0]);
        }
#pragma unroll
        for (int later = 1; later < AtOnce; ++later) totals[later - 1] = totals[later];
      }
    }
    meet_cluster(/*with_writes=*/false);  // the others may still read this block's parts
  }

  float* first;
  int pitch;
  int unit;   // as Columns takes it
  int parts;  // in a block: a power of two
  int part_size;
  int splits;

 private:
  AICF_DEVICE void meet_cluster([[maybe_unused]] bool with_writes) const {
#if __CUDA_ARCH__ >= 900
    if (splits > 1) with_writes ? sync_cluster_shared() : tile::meet_cluster();
#endif
  }

  template <int Count>
  AICF_DEVICE void add(const int (&offsets)[Count], float4 (&totals)[Count]) const {
    const auto add_all = [&](auto load) {
#pragma unroll(Count == 1 ? 4 : 2)
      for (int part = 0; part < parts * splits; ++part) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          const float4 own = load(first + (part & (parts - 1)) * part_size + offsets[i], part);
          float4& total = totals[i];
          total = {total.x + own.x, total.y + own.y, total.z + own.z, total.w + own.w};
        }
      }
    };
#if __CUDA_ARCH__ >= 900
    if (splits > 1) {
      return add_all([&](const float* source, int part) {
        return tile::load_from_block(source, part >> log2_of(parts));
      });
    }
#endif
    add_all([](const float* source, int) { return *reinterpret_cast<const float4*>(source); });
  }
};

}  // namespace aicf::quantized
