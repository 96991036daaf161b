// gelu_tanh(a @ b + bias) on Hopper's tensor cores. One warpgroup streams tiles of a and b into a
// pipeline. Two more each multiply 64 rows of them, and store the sums through the epilogue.
#include <aicf/tile.cuh>

namespace tile = aicf::tile;

using Accumulator = tile::Accumulator<64, BLOCK_N>;
using Writer = tile::TileWriter<Accumulator>;

struct Stage {
  tile::SharedTile<T, 128, BLOCK_K> a;
  tile::SharedTile<T, BLOCK_K, BLOCK_N, tile::Order::kColumnMajor> b;
};

extern "C" __global__ void __launch_bounds__(384, 1)
    linear_gelu(const __grid_constant__ tile::TmaLoad a, const __grid_constant__ tile::TmaLoad b,
                const __grid_constant__ tile::TileStore out, const T* bias, int m, int n, int k) {
  const tile::Schedule<> schedule({m, n}, 1, {128, BLOCK_N});
  tile::SharedMemory shared;
  auto* staging = shared.take<Writer::Staging>(2);
  tile::Pipeline<Stage> pipeline(shared, /*consumers=*/2);
  const int warpgroup = tile::warpgroup_index();

  if (warpgroup == 2) {
    tile::give_up_registers();
    if (!tile::elect_one_thread()) return;
    for (int job = blockIdx.x; job < schedule.jobs(); job += gridDim.x) {
      const tile::Coordinate origin = schedule.origin(job);
      for (int depth = 0; depth < k; depth += BLOCK_K) {
        const auto [stage, barrier] = pipeline.wait_until_empty();
        a.load(stage.a, {origin.row, depth}, barrier);
        b.load(stage.b, {depth, origin.column}, barrier);
      }
    }
  } else {
    tile::take_more_registers();
    Writer writer(out, staging[warpgroup]);
    for (int job = blockIdx.x; job < schedule.jobs(); job += gridDim.x) {
      Accumulator c(/*first_row=*/64 * warpgroup);
      for (int depth = 0; depth < k; depth += BLOCK_K) {
        const Stage& stage = pipeline.wait_until_full();
        c.add_product(stage.a, stage.b);
        c.wait();
        pipeline.release();
      }
      writer.store(c, schedule.origin(job), [&](float sum, tile::Coordinate at) {
        return tile::gelu_tanh(sum + tile::load_element(bias + at.column));
      });
    }
    writer.finish();
  }
}
