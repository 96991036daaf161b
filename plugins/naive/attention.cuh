// Attention: a warp for each head of each query, with an online softmax. It takes 32 keys at a
// time. Each lane scores one of them, and then adds all their values to its own columns of the
// result. Values wider than kPassColumns take several passes.
#pragma once

#include <aicf/sdk/attention.hpp>

#include "operand.cuh"

namespace aicf::naive {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr int kAttentionWarps = 4;
constexpr int kLaneColumns = 4;
constexpr int kPassColumns = kWarp * kLaneColumns;

struct Query {
  sdk::Attention::Block block;  // of this query alone
  int64_t head, kv_head;

  [[nodiscard]] __device__ int64_t offset_in(const sdk::Heads& tensor) const {
    return tensor.offset(block.batch, head, block.queries.first);
  }
};

/// Element `i` of the token at `offset`.
template <class T>
__device__ T element(const sdk::Heads& tensor, int64_t offset, int64_t i) {
  return Operand{tensor.data, tensor.dtype}.load<T>(offset + i * tensor.element_stride);
}

template <class T>
__device__ T score_of(const sdk::Attention& call, const Query& query, int64_t key,
                      sdk::Attention::Place place) {
  const int64_t q = query.offset_in(call.q);
  const int64_t k = call.k.offset(place.batch, query.kv_head, place.token);
  T score = 0;
#pragma unroll 1
  for (int64_t i = 0; i < call.d; ++i) {
    score = fma(element<T>(call.q, q, i), element<T>(call.k, k, i), score);
  }
  score *= static_cast<T>(call.scale);
  const auto cap = static_cast<T>(call.softcap);
  if (call.softcap != 0) score = cap * std::tanh(score / cap);
  if (!call.mask.present()) return score;
  const int64_t mask = query.offset_in(call.mask);
  if (call.mask.dtype != AICF_BOOL) return score + element<T>(call.mask, mask, key);
  const auto* attends = static_cast<const uint8_t*>(call.mask.data);
  return attends[mask + key * call.mask.element_stride] != 0 ? score : -INFINITY;
}

/// Gives every lane the same result, if `merge` commutes.
template <class T, class Merge>
__device__ T fold_warp(T value, Merge merge) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = merge(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// This lane's columns are `column` and those that follow at steps of kWarp.
template <class T>
__device__ void attend(const sdk::Attention& call, const Query& query, int lane, int64_t column) {
  T max = call.sinks.present() ? element<T>(call.sinks, 0, query.head) : -INFINITY;
  T total = call.sinks.present() ? 1 : 0;
  T sums[kLaneColumns] = {};
  const sdk::Range keys = call.visible(query.block, query.block.queries.first);
  for (int64_t first = keys.first; first < keys.end; first += kWarp) {
    const auto count = static_cast<int>(keys.clamp(first + kWarp) - first);
    T score = -INFINITY;
    int64_t value = 0;
    if (lane < count) {
      const sdk::Attention::Place place = call.place_of(query.block.sequence, first + lane);
      score = score_of<T>(call, query, first + lane, place);
      value = call.v.offset(place.batch, query.kv_head, place.token);
    }

    // A NaN passes the maximum by, and reaches the total through its weight.
    const T before = max;
    max = fmax(max, fold_warp(score, [](T a, T b) { return fmax(a, b); }));
    const T center = max == -INFINITY ? 0 : max;
    const T kept = std::exp(before - center);
    const T weight = std::exp(score - center);
    total = fma(total, kept, fold_warp(weight, [](T a, T b) { return a + b; }));
    for (T& sum : sums) sum *= kept;

#pragma unroll 1
    for (int source = 0; source < count; ++source) {
      const T share = __shfl_sync(kAllLanes, weight, source);
      const int64_t offset = __shfl_sync(kAllLanes, value, source);
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) {
        const int64_t at = column + i * kWarp;
        if (at < call.dv) sums[i] = fma(share, element<T>(call.v, offset, at), sums[i]);
      }
    }
  }

  const Operand out{call.out.data, call.out.dtype};
#pragma unroll
  for (int i = 0; i < kLaneColumns; ++i) {
    const int64_t at = column + i * kWarp;
    if (at >= call.dv) continue;
    out.store(query.offset_in(call.out) + at * call.out.element_stride,
              total == 0 ? T{0} : sums[i] / total);
  }
}

template <class T>
__global__ void __launch_bounds__(kAttentionWarps* kWarp)
    attend_queries(const __grid_constant__ sdk::Attention call) {
  const auto lane = static_cast<int>(threadIdx.x % kWarp);
  const int64_t step = int64_t{gridDim.x} * kAttentionWarps;
  for (int64_t row = int64_t{blockIdx.x} * kAttentionWarps + threadIdx.x / kWarp;
       row < call.blocks(1) * call.q_heads; row += step) {
    const int64_t head = row % call.q_heads;
    const Query query{call.block(row / call.q_heads, 1), head, head / call.group()};
    if (query.block.queries.size() == 0) continue;
    for (int64_t first = 0; first < call.dv; first += kPassColumns) {
      attend<T>(call, query, lane, first + lane);
    }
  }
}

class Attention : public Fallback<decltype(attend_queries<float>)> {
 public:
  Attention() : Fallback(attend_queries<float>, attend_queries<double>) {}

  void launch(const sdk::Call& call) const override {
    const sdk::Attention attention(call);
    const int64_t blocks = sdk::ceil_div(attention.blocks(1) * attention.q_heads, kAttentionWarps);
    sdk::launch_kernel(call, kernel(call), {grid_for(blocks), kAttentionWarps * kWarp}, attention);
  }
};

}  // namespace aicf::naive
