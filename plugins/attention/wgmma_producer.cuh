// The producer warpgroup of the Hopper prefill kernel. It has a warp for each ring, so that none
// waits for room in another's.
#pragma once

#include "wgmma_shared.cuh"

namespace aicf::attention {

/// One thread finds this block's next job, or leaves one without queries and returns false. A job
/// is drawn only once there is room for it, so that no block hoards work.
AICF_DEVICE bool find_job(const WgmmaArguments& arguments, uint32_t& round, Job& job) {
  uint32_t index = 0;
  do {
    index = dealt_job(round, blockIdx.x, gridDim.x);
    if (round++ > 0 && arguments.drawn != nullptr) {
      tile::wait_for_earlier_kernels();
      index = gridDim.x + atomicAdd(arguments.drawn, 1);
    }
    job.queries = 0;
    if (index < arguments.jobs.count()) job = arguments.jobs.at(index);
  } while (job.queries == 0 && index < arguments.jobs.count());
  return index < arguments.jobs.count();
}

/// One thread works out this block's jobs.
template <class Config>
AICF_DEVICE void schedule_jobs(const WgmmaArguments& arguments, Rings<Config>& rings) {
  for (uint32_t round = 0;;) {
    const auto [job, full] = rings.jobs.claim();
    const bool is_found = find_job(arguments, round, job);
    full.arrive();
    if (!is_found) return;
  }
}

/// With a bool mask a whole warp does, and cuts each job down to what the mask shows.
template <class Config>
AICF_DEVICE void schedule_masked_jobs(const WgmmaArguments& arguments, Rings<Config>& rings) {
  for (uint32_t round = 0;;) {
    const auto [job, full] = rings.jobs.claim();
    const bool is_leader = tile::elect_one_lane();
    if (is_leader) find_job(arguments, round, job);
    __syncwarp();
    if (job.queries == 0) return full.arrive(is_leader);
    tile::wait_for_earlier_kernels();
    const Shown own = arguments.rule.spans.shown_to(job, tile::lane_index(), tile::kWarpSize);
    const Shown shown{
        {__reduce_min_sync(~0U, own.to_any.first), __reduce_max_sync(~0U, own.to_any.end)},
        {__reduce_max_sync(~0U, own.to_all.first), __reduce_min_sync(~0U, own.to_all.end)},
        __any_sync(~0U, own.has_holes) != 0};
    if (is_leader) arguments.jobs.narrow(job, shown);
    full.arrive(is_leader);
  }
}

/// A producer warp calls `load(job)` for each job.
template <class Config, class Load>
AICF_DEVICE void for_each_job(Rings<Config>& rings, Load&& load) {
  tile::wait_for_earlier_kernels();
  while (true) {
    const Job& job = rings.jobs.wait_until_full();
    if (tile::uniform(job.queries) == 0) return;
    load(job);
    rings.jobs.release();
  }
}

/// A warp starts loading a tile of keys or values, a box to a lane.
template <class Tile>
AICF_DEVICE void load_tokens(const WgmmaArguments& arguments, const tile::TensorLoad<4>& source,
                             const Job& job, int first_key, Tile& target, tile::Barrier& barrier) {
  if (!arguments.jobs.call.is_paged()) {
    if (tile::elect_one_lane()) {
      barrier.arrive_and_expect(sizeof(Tile));
      source.load(target, {job.sequence, job.kv_head, first_key, 0}, barrier);
    }
    return;
  }
  const int row = tile::lane_index() * arguments.box_keys;
  if (row == 0) barrier.arrive_and_expect(sizeof(Tile));
  __syncwarp();
  if (row < Tile::kRows) {
    // Past the live keys the table may have ended. A box beyond the page's end brings zeros.
    const Jobs& jobs = arguments.jobs;
    Place place{0, static_cast<int>(jobs.call.page_length())};
    if (first_key + row < job.live.end) place = jobs.place_of(job, first_key + row);
    source.load(target, {jobs.batch_of(place), job.kv_head, place.token, 0}, barrier, row);
  }
  __syncwarp();
}

/// A warp zeroes a tile's rows from `first` up to `end`.
template <class Tile>
AICF_DEVICE void zero_rows(Tile& target, int first, int end) {
  constexpr tile::TileLayout kLayout = Tile::layout();
#pragma unroll 1
  for (int byte = 128 * first + 16 * tile::lane_index(); byte < 128 * end; byte += 512) {
#pragma unroll
    for (int panel = 0; panel < kLayout.panels(); ++panel) {
      *reinterpret_cast<uint4*>(target.bytes + panel * kLayout.panel_bytes() + byte) = {};
    }
  }
}

/// A weight of zero does not cancel a NaN, so dead values are zeroed before the consumers see them.
template <class Config>
AICF_DEVICE void load_values(const WgmmaArguments& arguments, Rings<Config>& rings) {
  constexpr int kKeys = Config::VTile::kRows;
  uint32_t parity = 0;
  for_each_job(rings, [&](const Job& job) {
#pragma unroll 1
    for (int index = job.first_tile; index < job.end_tile; ++index) {
      const int first_key = arguments.jobs.first_key(job, index);
      const int dead_before = job.live.first - first_key;
      const int dead_from = job.live.end - first_key;
      const bool has_dead =
          dead_before > 0 || (dead_from < kKeys && job.live.end < int(arguments.jobs.call.keys));
      const auto [stage, full] = rings.v.claim();
      load_tokens(arguments, arguments.v, job, first_key, stage,
                  has_dead ? rings.values_landed : full);
      if (!has_dead) continue;
      rings.values_landed.wait(parity);
      parity ^= 1;
      zero_rows(stage, 0, dead_before);
      zero_rows(stage, dead_from, kKeys);
      tile::publish_shared_writes();
      __syncwarp();
      if (tile::elect_one_lane()) full.arrive();
    }
  });
}

template <class Config>
AICF_DEVICE void produce(const WgmmaArguments& arguments, Rings<Config>& rings) {
  const int role = tile::warp_index() % 4;
  if (role == 0) {
    if (arguments.jobs.call.is_uneven()) tile::wait_for_earlier_kernels();
    if constexpr (Config::kMasks == Masks::kBool) {
      schedule_masked_jobs(arguments, rings);
    } else if (tile::elect_one_lane()) {
      schedule_jobs(arguments, rings);
    }
  } else if (role == 1) {
    arguments.q.map.prefetch();
    for_each_job(rings, [&](const Job& job) {
#pragma unroll
      for (int band = 0; band < Config::kConsumers; ++band) {
        const auto [stage, full] = rings.q.claim();
        if (!tile::elect_one_lane()) continue;
        const int query = job.first_query + band * arguments.jobs.tiling.queries;
        full.arrive_and_expect(arguments.q.bytes);
        arguments.q.load(stage, {job.batch, job.first_head, query, 0}, full);
      }
    });
  } else if (role == 2) {
    arguments.k.map.prefetch();
    for_each_job(rings, [&](const Job& job) {
#pragma unroll 1
      for (int index = job.first_tile; index < job.end_tile; ++index) {
        const auto [stage, full] = rings.k.claim();
        load_tokens(arguments, arguments.k, job, arguments.jobs.first_key(job, index), stage, full);
      }
    });
  } else {
    arguments.v.map.prefetch();
    load_values(arguments, rings);
  }
}

}  // namespace aicf::attention
