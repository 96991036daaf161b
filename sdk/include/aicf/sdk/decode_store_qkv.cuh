// aicf.store_qkv on a GPU, as a kernel that any variant may enqueue. A block takes a head, and each
// thread a pair of its elements: two that turn together, or else two neighbours.
#pragma once

#include <aicf/sdk/decode_norm.cuh>

namespace aicf::sdk::decode {
namespace detail {

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    store_heads(const __grid_constant__ StoreQkv store) {
  const Heads& heads = store.heads;
  const auto per_row = static_cast<uint32_t>(heads.q_heads + 2 * heads.kv_heads);
  const int64_t row = blockIdx.x / per_row;
  int64_t head = blockIdx.x % per_row;
  const bool is_q = head < heads.q_heads;
  const bool is_v = head >= heads.q_heads + heads.kv_heads;
  head -= is_q ? 0 : is_v ? heads.q_heads + heads.kv_heads : heads.q_heads;
  const Matrix& from = is_q ? store.q : is_v ? store.v : store.k;
  const Cache& to = is_q ? heads.q_out : is_v ? heads.v_cache : heads.k_cache;
  const Gain& gain = is_q ? heads.q_gain : heads.k_gain;
  const bool is_normed = !is_v && gain.present();
  const int64_t turned_pairs = is_v ? 0 : heads.cos.columns / 2;
  const int64_t pairs = ceil_div(heads.length, 2);

  const auto column_of = [&](int64_t pair, int side) {
    return pair < turned_pairs ? pair + side * turned_pairs : 2 * pair + side;
  };
  const auto address = [](const Matrix& matrix, int64_t line, int64_t column) {
    return row_of<const T>(matrix, line) + column * matrix.column_stride;
  };
  const auto load_pair = [&](const Matrix& matrix, int64_t line, int64_t first, int64_t pair) {
    float values[2] = {};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if (const int64_t column = column_of(pair, side); column < heads.length) {
        values[side] = tile::load_element(address(matrix, line, first + column));
      }
    }
    return float2{values[0], values[1]};
  };
  struct Pair {
    float2 x, gain, cos, sin;
  };
  const auto load = [&](int64_t pair, int64_t position) {
    Pair loaded{load_pair(from, row, head * heads.length, pair), {}, {}, {}};
    if (is_normed) loaded.gain = load_pair(gain.values, 0, 0, pair);
    if (pair < turned_pairs) {
      loaded.cos = load_pair(heads.cos, heads.table_row(position), 0, pair);
      loaded.sin = load_pair(heads.sin, heads.table_row(position), 0, pair);
    }
    return loaded;
  };

  // The position may still change, so it is only a hint here, and must not stay in L1.
  tile::let_next_kernel_start();
  if (const int64_t column = 2 * threadIdx.x; threadIdx.x % 16 == 0 && threadIdx.x < pairs) {
    if (is_normed) tile::prefetch(address(gain.values, 0, column));
    if (threadIdx.x < turned_pairs) {
      const int64_t likely = heads.table_row(__ldcg(heads.positions.address(row)));
      tile::prefetch(address(heads.cos, likely, column));
      tile::prefetch(address(heads.sin, likely, column));
    }
  }
  tile::wait_for_earlier_kernels();
  const int64_t position = heads.positions.at(row);
  const int64_t slot = is_q ? 0 : heads.slot_of(row);
  Pair own = load(threadIdx.x, position);
  if (slot < 0) return;

  float scale = 1;
  if (is_normed) {
    float squares = fmaf(own.x.x, own.x.x, own.x.y * own.x.y);
#pragma unroll 1
    for (int64_t pair = threadIdx.x + blockDim.x; pair < pairs; pair += blockDim.x) {
      const float2 x = load_pair(from, row, head * heads.length, pair);
      squares += fmaf(x.x, x.x, x.y * x.y);
    }
    squares = sum_of_block(squares);
    scale = rsqrtf(__fdividef(squares, static_cast<float>(heads.length)) + gain.eps);
  }

  T* const out = to.at<T>(row, head, slot);
#pragma unroll 1
  for (int64_t pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
    if (pair != threadIdx.x) own = load(pair, position);
    float2 x = own.x;
    if (is_normed) {
      x = {x.x * scale * (gain.offset + own.gain.x), x.y * scale * (gain.offset + own.gain.y)};
    }
    if (pair < turned_pairs) {
      x = {x.x * own.cos.x - x.y * own.sin.x, x.y * own.cos.y + x.x * own.sin.y};
    }
    tile::store_element(out + column_of(pair, 0) * to.stride, x.x);
    if (column_of(pair, 1) < heads.length) {
      tile::store_element(out + column_of(pair, 1) * to.stride, x.y);
    }
  }
}

}  // namespace detail

/// For `prepare`. T is float, __half or __nv_bfloat16.
template <class T>
void load_store_qkv() {
  load_kernel(detail::store_heads<T>);
}

/// On the call's stream. The next kernel may start before this one has its inputs.
template <class T>
void launch_store_qkv(const Call& call, const StoreQkv& store) {
  const Heads& heads = store.heads;
  launch_kernel(call, detail::store_heads<T>,
                {.grid = engine::grid_of(heads.rows * (heads.q_heads + 2 * heads.kv_heads)),
                 .block = threads_for(ceil_div(heads.length, 2)),
                 .overlap = true},
                store);
}

}  // namespace aicf::sdk::decode
