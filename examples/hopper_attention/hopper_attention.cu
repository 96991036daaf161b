// A whole causal attention plugin for Hopper, in bf16. docs/reference/tile-library.md explains it.
#include <aicf/sdk.hpp>
#include <aicf/sdk/attention.hpp>
#include <aicf/tile.cuh>

namespace sdk = aicf::sdk;
namespace tile = aicf::tile;

using Element = __nv_bfloat16;
constexpr int kSize = 128;  // of a head, and the queries and keys in a tile
using Tile = tile::SharedTile<Element, kSize, kSize>;
using Accumulator = tile::Accumulator<64, kSize>;  // each of two warpgroups has half of the queries

struct Arguments {
  tile::TensorLoad<4> q, k, v;
  sdk::Heads out;
  int queries, keys, group;
  float scale;  // times log2(e), since the softmax works in base 2
};

__global__ void __launch_bounds__(384, 1) attend(const __grid_constant__ Arguments arguments) {
  const auto& [q, k, v, out, queries, keys, group, scale] = arguments;
  const int head = blockIdx.x;
  const int batch = blockIdx.z;
  const int first_query = (gridDim.y - 1 - blockIdx.y) * kSize;  // the longest blocks start first
  const int diagonal = first_query + keys - queries;  // the last key that the first query sees
  const int key_end = min(diagonal + kSize, keys);

  tile::SharedMemory shared;
  tile::Ring<Tile, 1> q_ring(shared, /*readers=*/8);
  tile::Ring<Tile, 2> k_ring(shared, 8);
  tile::Ring<Tile, 2> v_ring(shared, 8);
  const int warpgroup = tile::warpgroup_index();

  if (warpgroup == 2) {  // the producer loads the queries, and streams the keys and values
    tile::give_up_registers();
    if (!tile::elect_one_thread()) return;
    const auto q_slot = q_ring.wait_until_empty();
    q.load(q_slot.stage, {batch, head, first_query, 0}, q_slot.barrier);
    for (int key = 0; key < key_end; key += kSize) {
      const auto k_slot = k_ring.wait_until_empty();
      k.load(k_slot.stage, {batch, head / group, key, 0}, k_slot.barrier);
      const auto v_slot = v_ring.wait_until_empty();
      v.load(v_slot.stage, {batch, head / group, key, 0}, v_slot.barrier);
    }
  } else {  // while one consumer takes its softmax, the other has the tensor cores
    tile::take_more_registers();
    const int first_row = 64 * warpgroup;
    const Tile& q_tile = q_ring.wait_until_full();
    tile::OnlineSoftmax<Accumulator> softmax;
    Accumulator sums;
    sums.clear();
    for (int key = 0; key < key_end; key += kSize) {
      Accumulator scores(first_row);
      scores.add_product(q_tile, k_ring.wait_until_full().transposed());
      scores.wait();
      k_ring.release();
      if (key + kSize - 1 > diagonal) {
        scores.for_each([&](float& score, int row, int column) {
          if (key + column > diagonal + row) score = tile::minus_infinity();
        });
      }
      tile::scale_rows(sums, softmax.weigh(scores, scale));
      sums.add_product(tile::to_factor<Element>(scores), v_ring.wait_until_full());
      sums.wait();
      v_ring.release();
    }
    tile::scale_rows(sums, softmax.inverse_totals());
    tile::store_rows<Element>(sums, kSize, [&](int row) -> Element* {
      const int query = first_query + first_row + row;
      if (query >= arguments.queries) return nullptr;
      return static_cast<Element*>(arguments.out.data) + arguments.out.offset(batch, head, query);
    });
  }
}

struct HopperAttention : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Attention problem(call);
    if (call.device().compute_capability != 90) return sdk::unsupported("needs sm_90a");
    if (problem.q.dtype != AICF_BF16 || problem.d != kSize || problem.dv != kSize ||
        !problem.is_causal()) {
      return sdk::unsupported("needs causal attention in bf16, with heads of 128");
    }
    if (std::max(problem.batches, sdk::ceil_div(problem.queries, kSize)) > 65535) {
      return sdk::unsupported("needs a grid that is too large");
    }
    // The output has no TMA, but needs the same alignment.
    for (const auto& tensor : {call.input(0), call.input(1), call.input(2), call.output()}) {
      const std::string reason = tile::why_no_tensor_load(tensor);
      if (!reason.empty()) return sdk::unsupported("TMA cannot move an operand: " + reason);
    }
    return AICF_PRIORITY_TUNED;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& /*call*/) const override {
    sdk::load_kernel(attend, tile::kMaxSharedBytes);
    return nullptr;
  }

  void launch(const sdk::Call& call) const override {
    const sdk::Attention problem(call);
    const Arguments arguments{.q = tile::tensor_load<Tile>(call.input(0), {1, 1, kSize}),
                              .k = tile::tensor_load<Tile>(call.input(1), {1, 1, kSize}),
                              .v = tile::tensor_load<Tile>(call.input(2), {1, 1, kSize}),
                              .out = problem.out,
                              .queries = static_cast<int>(problem.queries),
                              .keys = static_cast<int>(problem.keys),
                              .group = static_cast<int>(problem.group()),
                              .scale = static_cast<float>(problem.scale) * tile::kLog2E};
    const dim3 grid(problem.q_heads, sdk::ceil_div(problem.queries, kSize), problem.batches);
    sdk::launch_kernel(call, attend, {grid, 384, tile::kMaxSharedBytes}, arguments);
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<HopperAttention>(
      {.name = "causal",
       .op = "attention",
       .device = AICF_DEVICE_CUDA,
       .understands = "causal",
       .samples = {"bf16:2x8x300x128 bf16:2x2x420x128 bf16:2x2x420x128 causal=true"}});
}

AICF_DEFINE_PLUGIN("hopper_attention", "Causal attention for Hopper in two pages", define)
