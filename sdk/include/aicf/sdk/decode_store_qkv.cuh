// aicf.store_qkv on a GPU, as a kernel that any variant may enqueue. A block takes a head, and each
// thread a pair of its elements: two that turn together, or else two neighbours. It works out its
// addresses while the kernel before it runs, so that it then waits for memory only once.
#pragma once

#include <aicf/sdk/decode_norm.cuh>

namespace aicf::sdk::decode {
namespace detail {

/// One of q, k and v.
struct HeadPart {
  Matrix from;
  Cache to;
  Gain gain;
  uint32_t first_head;  // among all of a row
  int turned_pairs;
};

struct HeadParts {
  HeadPart parts[3];
  Heads heads;
  uint32_t heads_in_row;
  int length;
};

/// Where a pair of elements lies in one operand. If a head's length is odd, its last pair is one
/// element twice.
template <class T>
struct PairPlace {
  T* sides[2];

  AICF_DEVICE PairPlace(T* start, int64_t stride, int2 columns)
      : sides{start + columns.x * stride, start + columns.y * stride} {
    asm volatile("" : "+l"(sides[0]), "+l"(sides[1]));  // worked out here, before any later wait
  }
  AICF_DEVICE PairPlace(const Matrix& matrix, int64_t row, int2 columns, int64_t first = 0)
      : PairPlace(row_of<T>(matrix, row) + first * matrix.column_stride, matrix.column_stride,
                  columns) {}

  [[nodiscard]] AICF_DEVICE float2 load_if(bool is_wanted) const {
    return is_wanted ? float2{tile::load_element(sides[0]), tile::load_element(sides[1])}
                     : float2{};
  }
};

/// `OnePair`: the block has a thread for every pair.
template <class T, bool OnePair>
__global__ void __launch_bounds__(kMostThreads)
    store_heads(const __grid_constant__ HeadParts store) {
  const Heads& heads = store.heads;
  const int64_t row = blockIdx.x / store.heads_in_row;
  const uint32_t any_head = blockIdx.x % store.heads_in_row;
  const int which =
      (any_head >= store.parts[1].first_head) + (any_head >= store.parts[2].first_head);
  const HeadPart& part = store.parts[which];
  const int64_t head = any_head - part.first_head;
  const int pairs = ceil_div(store.length, 2);
  const bool is_normed = part.gain.present();
  const auto columns_of = [&](int pair) {
    if (pair < part.turned_pairs) return int2{pair, pair + part.turned_pairs};
    return int2{2 * pair, min(2 * pair + 1, store.length - 1)};
  };
  const auto squares_of = [](float2 x, int2 columns) {
    return fmaf(x.x, x.x, columns.x != columns.y ? x.y * x.y : 0);
  };

  tile::let_next_kernel_start();
  float squares = 0;
  if constexpr (!OnePair) {
    tile::wait_for_earlier_kernels();
    for (int pair = threadIdx.x; pair < pairs && is_normed; pair += blockDim.x) {
      const PairPlace<const T> from(part.from, row, columns_of(pair), head * store.length);
      squares += squares_of(from.load_if(true), columns_of(pair));
    }
    squares = sum_of_block(squares);
  }
  int pair = threadIdx.x;
  do {
    // Before the wait the position may still change, so it is a guess, and must not stay in L1.
    const int32_t guess = __ldcg(heads.positions.address(row));
    const bool is_turned = pair < part.turned_pairs;
    const int2 columns = columns_of(pair);
    const PairPlace<const T> from(part.from, row, columns, head * store.length);
    const PairPlace<const T> gain_at(part.gain.values, 0, columns);
    const PairPlace<T> to(part.to.at<T>(row, head, 0), part.to.stride, columns);
    const PairPlace<const T> cos_at(heads.cos, heads.table_row(guess), columns);
    const PairPlace<const T> sin_at(heads.sin, heads.table_row(guess), columns);
    if constexpr (OnePair) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        if (is_normed && pair < pairs) tile::prefetch(gain_at.sides[side]);
        if (is_turned) tile::prefetch(cos_at.sides[side]);
        if (is_turned) tile::prefetch(sin_at.sides[side]);
      }
      tile::wait_for_earlier_kernels();
    }

    const int64_t position = heads.positions.at(row);
    const int64_t cache_slot = heads.slot_of(row);
    float2 x = from.load_if(pair < pairs);
    const float2 gain = gain_at.load_if(is_normed && pair < pairs);
    float2 cos = cos_at.load_if(is_turned);
    float2 sin = sin_at.load_if(is_turned);
    if (position != guess) {
      cos = PairPlace<const T>(heads.cos, heads.table_row(position), columns).load_if(is_turned);
      sin = PairPlace<const T>(heads.sin, heads.table_row(position), columns).load_if(is_turned);
    }
    if (is_normed) {
      if constexpr (OnePair) squares = sum_of_block(squares_of(x, columns));
      const float scale =
          rsqrtf(__fdividef(squares, static_cast<float>(store.length)) + part.gain.eps);
      x = {x.x * scale * (part.gain.offset + gain.x), x.y * scale * (part.gain.offset + gain.y)};
    }
    if (is_turned) x = {x.x * cos.x - x.y * sin.x, x.y * cos.y + x.x * sin.y};
    if (const int64_t slot = which == 0 ? 0 : cache_slot; slot >= 0 && pair < pairs) {
      tile::store_element(to.sides[0] + slot * part.to.slot_stride, x.x);
      tile::store_element(to.sides[1] + slot * part.to.slot_stride, x.y);
    }
  } while (!OnePair && (pair += blockDim.x) < pairs);
}

}  // namespace detail

/// For `prepare`. T is float, __half or __nv_bfloat16.
template <class T>
void load_store_qkv() {
  load_kernel(detail::store_heads<T, true>);
  load_kernel(detail::store_heads<T, false>);
}

/// On the call's stream. The next kernel may start before this one has its inputs.
template <class T>
void launch_store_qkv(const Call& call, const StoreQkv& store) {
  const Heads& heads = store.heads;
  if (heads.length > 1 << 30) throw Error(AICF_NOT_IMPLEMENTED, "a head has over 2^30 elements");
  const dim3 grid = engine::grid_of(heads.rows * (heads.q_heads + 2 * heads.kv_heads));
  const auto first_k = static_cast<uint32_t>(heads.q_heads);
  const auto kv_heads = static_cast<uint32_t>(heads.kv_heads);
  const auto turned_pairs = static_cast<int>(heads.cos.columns / 2);
  const detail::HeadParts parts{{{store.q, heads.q_out, heads.q_gain, 0, turned_pairs},
                                 {store.k, heads.k_cache, heads.k_gain, first_k, turned_pairs},
                                 {store.v, heads.v_cache, {}, first_k + kv_heads, 0}},
                                heads,
                                first_k + 2 * kv_heads,
                                static_cast<int>(heads.length)};
  const int64_t pairs = ceil_div(heads.length, 2);
  launch_kernel(
      call, pairs <= kMostThreads ? detail::store_heads<T, true> : detail::store_heads<T, false>,
      {.grid = grid, .block = threads_for(pairs), .overlap = true}, parts);
}

}  // namespace aicf::sdk::decode
