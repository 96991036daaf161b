// attention: dense or paged keys, for even or ragged batches of queries.
#include "ops/attention/indices.hpp"
#include "ops/attention/reference.hpp"
#include "ops/builtin.hpp"

namespace aicf::ops::attention {
namespace {

constexpr const char* kSignature = R"(
  q: T[q_offsets ? 1 : b, hq, sq, d],
  k: T[page_table ? pages : b, hk, sk, d],
  v: T[page_table ? pages : b, hk, sk, dv],
  mask?: M[q_offsets ? 1 : b, hq, sq, keys] broadcast,
  k_starts?: i32[b] index, k_lengths?: i32[b] index, page_table?: i32[b, w] index,
  q_offsets?: i32[b + 1] index, sinks?: S[hq],
  scale: float = none runtime, causal: bool = false, window: int = 0, softcap: float = 0 runtime
  -> out: T[q_offsets ? 1 : b, hq, sq, dv];
  M: bool|float;
  keys = page_table ? w * sk : sk;
  hq % hk == 0 else "the heads of q must be a multiple of those of k";
  d > 0; window >= 0; keys >= 0;
  !page_table || pages > 0 || keys == 0 else "the pool has no pages";
  sizes(b, hq, hk, sq, keys, d, dv); varying(b, sq, keys))";

struct Attention {
  void reference(const sdk::Call& call, const sdk::Reference& query) const { answer(call, query); }
  void fill(const sdk::Call& call, uint32_t input, uint64_t seed) const {
    fill_indices(call, input, seed);
  }
  void poison_unread(const sdk::Call& call) const { poison_dead_keys(call); }
  void cost(const sdk::Call& call, sdk::Inference& result) const { count_cost(call, result); }
};

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(
      Attention{},
      {.name = "attention",
       .description = "softmax(q @ k.T * scale) @ v, over each sequence's own keys",
       .signature = kSignature,
       .samples = {
           // Prefill. The second has its heads within its tokens, as models do.
           "bf16:2x4x40x64 bf16:2x2x40x64 bf16:2x2x40x64 causal=true",
           "f16:2x3x33x32@3168,32,96,1 f16:2x3x47x32@4512,32,96,1 f16:2x3x47x32@4512,32,96,1",
           "f32:3x6x9x20 f32:3x2x31x20 f32:3x2x31x12 k_starts=i32:3 k_lengths=i32:3 causal=true",
           "f64:2x2x13x6 f64:2x2x7x6 f64:2x2x7x5 causal=true scale=0.75",
           "bf16:2x4x24x64 bf16:2x2x70x64 bf16:2x2x70x64 window=17 softcap=4 sinks=f32:4",
           "f16:2x4x18x32 f16:2x2x50x32 f16:2x2x50x32 mask=bool:2x1x18x50",
           "f32:2x4x11x16 f32:2x2x19x16 f32:2x2x19x16 mask=f32:4x11x19",
           // Decoding, with groups of 7 and 3 heads, and from pages.
           "bf16:3x14x1x128 bf16:3x2x150x128 bf16:3x2x150x128 k_lengths=i32:3",
           "f16:3x6x2x64 f16:20x2x16x64 f16:20x2x16x64 k_lengths=i32:3 page_table=i32:3x5 "
           "causal=true",
           // Ragged batches.
           "bf16:1x4x45x32 bf16:3x2x38x32 bf16:3x2x38x32 k_lengths=i32:3 q_offsets=i32:4 "
           "causal=true",
           "f32:1x4x21x16 f32:14x2x8x16 f32:14x2x8x16 k_starts=i32:3 k_lengths=i32:3 "
           "page_table=i32:3x4 q_offsets=i32:4 window=9",
       }}));
}

}  // namespace aicf::ops::attention
