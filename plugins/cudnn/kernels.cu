#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <aicf/sdk/attention.hpp>
#include <aicf/sdk/cuda.hpp>

#include "kernels.hpp"

namespace aicf::cudnn {
namespace {

constexpr int kWarp = 32;

/// Of an array of indices, so that the next one is aligned as the workspace is.
int64_t padded(int64_t count) { return sdk::round_up(count, 64); }

/// One block for each sequence.
__global__ void copy_clamped(sdk::Indices lengths, sdk::Indices table, int queries, int keys,
                             int64_t pages, IndexOperands copies) {
  const int64_t sequence = blockIdx.x;
  if (threadIdx.x == 0) {
    copies.q_lengths[sequence] = queries;
    copies.k_lengths[sequence] =
        lengths.present() ? sdk::Range{0, keys}.clamp(lengths.at(sequence)) : keys;
  }
  for (int64_t i = threadIdx.x; i < table.columns(); i += blockDim.x) {
    copies.page_table[sequence * table.columns() + i] =
        sdk::Range{0, pages - 1}.clamp(table.at(i, sequence));
  }
}

/// One warp for each query of each head, with an online softmax over one key at a time.
template <class T>
__global__ void attend(sdk::Attention call) {
  const int64_t query = blockIdx.x, head = blockIdx.y, batch = blockIdx.z;
  const auto row_of = [](const sdk::Heads& tensor, int64_t outer, int64_t middle, int64_t token) {
    return static_cast<T*>(tensor.data) + tensor.offset(outer, middle, token);
  };
  const T* q = row_of(call.q, batch, head, query);
  const sdk::Range visible = call.visible(call.block(batch * call.queries + query, 1), query);
  float max = -INFINITY, total = 0, sums[kWidestHead / kWarp] = {};
  for (int64_t key = visible.first; key < visible.end; ++key) {
    const auto [outer, token] = call.place_of(batch, key);
    const T* k = row_of(call.k, outer, head / call.group(), token);
    const T* v = row_of(call.v, outer, head / call.group(), token);
    float score = 0;
    for (int64_t i = threadIdx.x; i < call.d; i += kWarp) score += float{q[i]} * float{k[i]};
    for (int step = kWarp / 2; step > 0; step /= 2) score += __shfl_xor_sync(~0U, score, step);
    score *= static_cast<float>(call.scale);
    if (call.mask.present()) score += float{row_of(call.mask, batch, head, query)[key]};
    if (score == -INFINITY) continue;

    const float before = max;
    max = fmaxf(max, score);
    const float kept = expf(before - max), weight = expf(score - max);
    total = total * kept + weight;
    for (int64_t i = threadIdx.x; i < call.dv; i += kWarp) {
      sums[i / kWarp] = sums[i / kWarp] * kept + weight * float{v[i]};
    }
  }
  T* out = row_of(call.out, batch, head, query);
  for (int64_t i = threadIdx.x; i < call.dv; i += kWarp) {
    out[i] = T(total == 0 ? 0 : sums[i / kWarp] / total);
  }
}

}  // namespace

void load_kernels() {
  sdk::load_kernel(copy_clamped);
  sdk::load_kernel(attend<__half>);
  sdk::load_kernel(attend<__nv_bfloat16>);
}

uint64_t index_bytes(const Problem& problem) {
  if (!problem.has_lengths) return 0;
  const int64_t sequences = problem.q.shape[0];
  return (2 * padded(sequences) + padded(sequences * problem.table_columns)) * sizeof(int32_t);
}

IndexOperands clamp_indices(const sdk::Call& call, const Problem& problem) {
  const int64_t sequences = problem.q.shape[0];
  auto* const first = static_cast<int32_t*>(call.workspace());
  const IndexOperands copies{first, first + padded(sequences),
                             problem.table_columns != 0 ? first + 2 * padded(sequences) : nullptr};
  sdk::launch_kernel(call, copy_clamped, {.grid = static_cast<unsigned>(sequences), .block = 256},
                     sdk::Indices(call.optional_input(AICF_ATTENTION_K_LENGTHS)),
                     sdk::Indices(call.optional_input(AICF_ATTENTION_PAGE_TABLE)),
                     static_cast<int>(problem.q.shape[2]), static_cast<int>(problem.keys),
                     problem.k.shape[0], copies);
  return copies;
}

void attend_plainly(const sdk::Call& call) {
  const sdk::Attention attention(call);
  const dim3 grid(attention.queries, attention.q_heads, attention.batches);
  sdk::launch_kernel(call, attention.q.dtype == AICF_F16 ? attend<__half> : attend<__nv_bfloat16>,
                     {.grid = grid, .block = kWarp}, attention);
}

}  // namespace aicf::cudnn
