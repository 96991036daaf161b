// A whole Hopper GEMM plugin, for a linear layer in bf16. See docs/reference/tile-library.md.
#include <aicf/sdk.hpp>
#include <aicf/tile.cuh>

namespace sdk = aicf::sdk;
namespace tile = aicf::tile;

using ATile = tile::SharedTile<__nv_bfloat16, 128, 64>;
using BTile = tile::SharedTile<__nv_bfloat16, 64, 256, tile::Order::kColumnMajor>;
using Accumulator = tile::Accumulator<64, 256>;  // each of two warpgroups has half of the rows
using Writer = tile::TileWriter<Accumulator>;

struct Stage {
  ATile a;
  BTile b;
};

struct Arguments {
  tile::TmaLoad a, b;
  tile::TileStore out;
  tile::Schedule<tile::BandOrder> schedule;
  int k;
};

__global__ void __launch_bounds__(384, 1) gemm(const __grid_constant__ Arguments arguments) {
  const auto& [a, b, out, schedule, k] = arguments;
  tile::SharedMemory shared;
  auto* staging = shared.take<Writer::Staging>(2);
  tile::Pipeline<Stage> pipeline(shared, /*consumers=*/2);
  const int warpgroup = tile::warpgroup_index();

  if (warpgroup == 2) {  // the producer streams tiles of a and b into the pipeline
    tile::give_up_registers();
    if (!tile::elect_one_thread()) return;
    for (int job = blockIdx.x; job < schedule.jobs(); job += gridDim.x) {
      const tile::Coordinate origin = schedule.origin(job);
      for (int depth = 0; depth < k; depth += ATile::kColumns) {
        const auto [stage, barrier] = pipeline.wait_until_empty();
        a.load(stage.a, {origin.row, depth}, barrier);
        b.load(stage.b, {depth, origin.column}, barrier);
      }
    }
  } else {  // the consumers multiply them, and store each finished tile
    tile::take_more_registers();
    Writer writer(out, staging[warpgroup]);
    for (int job = blockIdx.x; job < schedule.jobs(); job += gridDim.x) {
      Accumulator c(/*first_row=*/64 * warpgroup);
      for (int depth = 0; depth < k; depth += ATile::kColumns) {
        const Stage& stage = pipeline.wait_until_full();
        c.add_product(stage.a, stage.b);
        c.wait();
        pipeline.release();
      }
      writer.store(c, schedule.origin(job));
    }
    writer.finish();
  }
}

struct HopperGemm : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (call.device().compute_capability != 90) return sdk::unsupported("needs sm_90a");
    if (call.output().ndim != 2) return sdk::unsupported("needs matrices, not batches");
    for (const std::string& reason :
         {tile::why_no_tma_load<ATile>(call.input(0)), tile::why_no_tma_load<BTile>(call.input(1)),
          tile::why_no_tma_store(call.output())}) {
      if (!reason.empty()) return sdk::unsupported("TMA cannot move an operand: " + reason);
    }
    return AICF_PRIORITY_TUNED;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& /*call*/) const override {
    sdk::load_kernel(gemm, tile::kMaxSharedBytes);
    return nullptr;
  }

  void launch(const sdk::Call& call) const override {
    const tile::TileStore out = tile::tma_store<Accumulator>(call.output());
    const tile::Schedule<> schedule({out.matrix.rows, out.matrix.columns}, 1, {128, 256});
    const Arguments arguments{tile::tma_load<ATile>(call.input(0)),
                              tile::tma_load<BTile>(call.input(1)), out, schedule,
                              static_cast<int>(call.input(0).shape[1])};
    const unsigned blocks = std::min<int64_t>(schedule.jobs(), call.device().sm_count);
    sdk::launch_kernel(call, gemm, {blocks, 384, tile::kMaxSharedBytes}, arguments);
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<HopperGemm>({.name = "gemm",
                          .op = "gemm",
                          .device = AICF_DEVICE_CUDA,
                          .samples = {"bf16:2560x256 bf16:4096x256.T"}});
}

AICF_DEFINE_PLUGIN("hopper_gemm", "A complete Hopper GEMM in one page", define)
