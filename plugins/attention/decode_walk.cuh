// How a block of the decode kernel goes through its keys.
#pragma once

#include "decode_shared.cuh"

namespace aicf::attention {

/// A block's tiles of keys start at `first`, and then every `stride` up to `end`.
struct Tiles {
  int first, end, stride;
};

/// Consecutive tiles touch the fewest pages of memory. Tiles in rotation fall to the same block
/// whatever the length, as batch invariance needs.
AICF_DEVICE Tiles tiles_of(const DecodeArguments& arguments, const Job& job, int split) {
  const Jobs& jobs = arguments.jobs;
  if (arguments.rotates) {
    const int phase = arguments.splits.divide(static_cast<uint32_t>(job.first_tile)).remainder;
    const int first = job.first_tile + split - phase + (split < phase ? arguments.split_count : 0);
    return {jobs.first_key(job, first), jobs.first_key(job, job.end_tile),
            arguments.split_count * jobs.tiling.keys};
  }
  const auto [each, rest] =
      arguments.splits.divide(static_cast<uint32_t>(job.end_tile - job.first_tile));
  const auto start = [&](uint32_t part) {
    return jobs.first_key(job, job.first_tile + static_cast<int>(part * each + min(part, rest)));
  };
  return {start(split), start(split + 1), jobs.tiling.keys};
}

/// While the kernel before this one drains, memory is idle. This starts bringing a block's first
/// keys and values into L2, 128 bytes a thread. Lengths cannot be read yet, so it guesses that the
/// cache is full.
template <class Config>
AICF_DEVICE void prefetch_first_tiles(const DecodeArguments& arguments,
                                      const Jobs::Position& position, int split) {
  using T = typename Config::Element;
  constexpr int kPieces = Config::CacheTile::kColumns / 64;
  const Jobs& jobs = arguments.jobs;
  const int keys = static_cast<int>(jobs.call.keys);
  const Tiles share =
      tiles_of(arguments, {.end_tile = sdk::ceil_div(keys, Config::CacheTile::kRows)}, split);
  const int column = threadIdx.x % kPieces * 64;
#pragma unroll 1
  for (int count = 0; count < kDecodeStages - 1; ++count) {
    const int key = share.first + count * share.stride + threadIdx.x / kPieces;
    if (key >= min(share.end, keys)) return;
    const Place place = jobs.guess_place(position.batch, key);
    if (column < jobs.call.d)
      tile::prefetch(address_of<T>(jobs, jobs.call.k, position.kv_head, place) + column);
    if (column < jobs.call.dv)
      tile::prefetch(address_of<T>(jobs, jobs.call.v, position.kv_head, place) + column);
  }
}

/// Each warp goes through its share of the block's keys, and leaves its part in shared memory.
template <class Config>
AICF_DEVICE void attend(const DecodeArguments& arguments, const Job& job, int split, void* memory) {
  using T = typename Config::Element;
  using CacheTile = typename Config::CacheTile;
  using Scores = typename Config::Scores;
  const Jobs& jobs = arguments.jobs;
  auto* stages = static_cast<typename Config::Stage*>(memory);
  const Gather<T> gather(jobs, job, arguments.aligned);
  const Tiles keys = tiles_of(arguments, job, split);
  const int first_key = tile::uniform(keys.first);
  const int end_key = tile::uniform(keys.end);
  const int stride = keys.stride;

  const int warp = tile::warp_index();
  const int key_warp = warp >> arguments.row_shift;
  const int first_row = 16 * (warp & (arguments.row_warps() - 1));
  const int key_step = arguments.key_warps() * Scores::kColumns;
  Scoring<T, Scores, Masks::kAny> scoring(jobs, arguments.rule, 0, first_row);
  tile::RegisterTile<T, 16, CacheTile::kColumns, 1> q;
  typename Config::Sums sums;

  // The loop's first turns only fill stages, so the code that loads them exists once.
  auto share = gather.template find<CacheTile>(first_key);
  auto next = gather.template find<CacheTile>(first_key + stride);
  auto& q_shared = *reinterpret_cast<typename Config::QTile*>(stages + kDecodeStages - 1);
  gather.queries(q_shared);
  tile::commit_copies();
  scoring.start(job, split == 0 && key_warp == 0);
  int stage = 0;
#pragma unroll 1
  for (int key = first_key - (kDecodeStages - 1) * stride; key < end_key; key += stride) {
    if (key == first_key) {
      tile::wait_for_copies<kDecodeStages - 1>();
      q.load(q_shared, first_row);
    }
    if (key >= first_key) __syncthreads();  // all have left the stage that is filled next
    const int ahead = key + (kDecodeStages - 1) * stride;
    if (ahead < end_key) {
      gather.keys(stages[stage].k, share);
      gather.values(stages[stage].v, share);
      share = next;
      next = gather.template find<CacheTile>(ahead + 2 * stride);
    }
    // A second kernel would pass the signal on at once, and the next call would compete with this.
    if (ahead + stride >= end_key && arguments.parts == nullptr) tile::let_next_kernel_start();
    tile::commit_copies();
    stage = stage == kDecodeStages - 1 ? 0 : stage + 1;
    if (key < first_key) continue;

    tile::wait_for_copies<kDecodeStages - 1>();
#pragma unroll 1
    for (int step = key_warp * Scores::kColumns; step < CacheTile::kRows; step += key_step) {
      Scores scores(0, step);
      scores.add_product(q, stages[stage].k.transposed());
      tile::rescale_rows(sums, scoring.weigh(scores, job, key + step));
      sums.add_product(tile::to_factor<T>(scores), stages[stage].v, step);
    }
  }

  tile::wait_for_copies<0>();
  auto* parts = static_cast<typename Config::Part*>(memory) + 16 * warp;
  const auto totals = scoring.softmax.totals();
#pragma unroll
  for (int slot = 0; slot < 2; ++slot) {
    const int row = tile::row_in_slot<Scores>(slot);
    if (first_row + row >= arguments.rows()) continue;
#pragma unroll
    for (int column = 0; column < CacheTile::kColumns; column += 8) {
      const float* pair = sums.values + column / 2 + 2 * slot;
      *reinterpret_cast<float2*>(parts[row].sums + column + tile::first_column_of_lane()) = {
          pair[0], pair[1]};
    }
    if (tile::first_column_of_lane() != 0) continue;
    parts[row].maximum = scoring.softmax.maxima()[slot];
    parts[row].total = totals[slot];
  }
  __syncthreads();
}

}  // namespace aicf::attention
