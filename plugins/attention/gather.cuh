// How the mma.sync kernels bring tokens into shared memory. Rows that do not exist and dead keys
// become zeros, so no NaN of theirs is ever read.
#pragma once

#include <aicf/tile/async_copy.cuh>

#include "obstacles.hpp"
#include "scoring.cuh"

namespace aicf::attention {

/// Which tensors have aligned tokens. The others move a word or an element at a time.
struct Alignment {
  Alignment(const sdk::Call& call, const Tiling& tiling)
      : q(has_aligned_tokens(call.input(AICF_ATTENTION_Q))),
        cache(has_aligned_tokens(call.input(AICF_ATTENTION_K)) &&
              has_aligned_tokens(call.input(AICF_ATTENTION_V))),
        out(has_aligned_tokens(call.output())),
        runs(cache &&
             (call.optional_input(AICF_ATTENTION_PAGE_TABLE) == nullptr || tiling.key_align > 1)),
        words(has_aligned_tokens(call.input(AICF_ATTENTION_Q), 4) &&
              has_aligned_tokens(call.input(AICF_ATTENTION_K), 4) &&
              has_aligned_tokens(call.input(AICF_ATTENTION_V), 4)) {}

  bool q, cache, out;
  bool runs;   // no run of a tile crosses a page
  bool words;  // all inputs are aligned to 4 bytes at least
};

template <class T>
AICF_DEVICE const T* address_of(const Jobs& jobs, const sdk::Heads& cache, uint32_t kv_head,
                                Place place) {
  return static_cast<const T*>(cache.data) +
         cache.offset(static_cast<uint32_t>(jobs.batch_of(place)), kv_head,
                      static_cast<uint32_t>(place.token));
}

/// The four warps of a block fill the tiles of a job.
template <class T>
class Gather {
 public:
  static constexpr int kThreads = 4 * tile::kWarpSize;

  AICF_DEVICE Gather(const Jobs& jobs, const Job& job, const Alignment& aligned)
      : jobs_(jobs), job_(job), aligned_(aligned) {}

  template <class Tile>
  AICF_DEVICE void queries(Tile& target) const {
    const sdk::Heads& q = jobs_.call.q;
    const Row row = jobs_.row(job_, 0, tile::line_to_gather<kThreads, Tile>());
    copy(target, address_of<T>(q, job_, row), jobs_.call.d, q.element_stride, aligned_.q);
  }

  /// This thread's share of where a tile's keys lie.
  struct Share {
    Place place;
    uint32_t live;  // a bit for each key from there on
  };

  /// It reads the page table, so ask early.
  template <class Tile>
  AICF_DEVICE Share find(int first_key) const {
    constexpr int kRun = tile::kRunLength<kThreads, Tile>;
    const int key = first_key + (aligned_.runs ? tile::first_line_of_run<kThreads, Tile>()
                                               : tile::line_to_gather<kThreads, Tile>());
    const auto before = [&](int end) { return (1U << min(max(end - key, 0), kRun)) - 1; };
    Share share{{}, before(job_.live.end) & ~before(job_.live.first)};
    if (share.live != 0) share.place = jobs_.place_of(job_, key);
    return share;
  }

  template <class Tile>
  AICF_DEVICE void keys(Tile& target, const Share& share) const {
    tokens(target, jobs_.call.k, jobs_.call.d, share);
  }

  template <class Tile>
  AICF_DEVICE void values(Tile& target, const Share& share) const {
    tokens(target, jobs_.call.v, jobs_.call.dv, share);
  }

 private:
  template <class Tile>
  AICF_DEVICE void tokens(Tile& target, const sdk::Heads& cache, int length,
                          const Share& share) const {
    const T* start = address_of<T>(jobs_, cache, job_.kv_head, share.place);
    if (aligned_.runs) [[likely]] {
      tile::copy_run_async<kThreads>(target, start, cache.token_stride, share.live, length);
    } else {
      copy(target, (share.live & 1) != 0 ? start : nullptr, length, cache.element_stride,
           aligned_.cache);
    }
  }

  template <class Tile>
  AICF_DEVICE void copy(Tile& target, const T* line, int length, int64_t stride,
                        bool is_aligned) const {
    if (is_aligned) return tile::gather_async<kThreads>(target, line, length);
    constexpr int kLines = Tile::kRows / 4;
    constexpr int kEach = Tile::kColumns / tile::kWarpSize;
    const int lane = threadIdx.x % tile::kWarpSize;
#pragma unroll 1
    for (int owner = 0; owner < kLines; ++owner) {
      const auto* source =
          reinterpret_cast<const T*>(__shfl_sync(~0U, reinterpret_cast<uint64_t>(line), owner));
      const int row = threadIdx.x / tile::kWarpSize * kLines + owner;
      if (Tile::kColumns <= 128 && aligned_.words) {  // wider tiles have no registers to spare
#pragma unroll
        for (int column = 0; column < Tile::kColumns; column += 2 * tile::kWarpSize) {
          const int own = column + 2 * lane;
          tile::copy_piece_async<4>(&target(row, own), source + own,
                                    source != nullptr && own < length);
        }
        continue;
      }
      T elements[kEach];
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const int column = lane + i * tile::kWarpSize;
        elements[i] = source != nullptr && column < length ? source[column * stride] : T{};
      }
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        target(row, lane + i * tile::kWarpSize) = elements[i];
      }
    }
  }

  const Jobs& jobs_;
  const Job& job_;
  const Alignment& aligned_;
};

}  // namespace aicf::attention
