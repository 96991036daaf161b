// How a call is cut into jobs, and the order in which they run. It also runs on the host.
//
// A job is some queries of some heads that share a KV head, and the tiles of keys that they see.
// Its rows come in *bands*, one for each warpgroup. A band holds `queries` queries of its first
// head, then the same queries of the next head, and so on.
#pragma once

#include <aicf/engine/loops.hpp>
#include <aicf/sdk/attention.hpp>
#include <algorithm>

namespace aicf::attention {

struct Tiling {
  int heads = 1;      // in a band
  int queries = 1;    // in a band
  int bands = 1;      // in a job
  int keys = 1;       // in a tile
  int key_align = 1;  // a tile's first key is a multiple of this
  int section = 1;    // how many KV heads' jobs are sorted together
};

struct Keys {
  int first, end;
};

AICF_HOST_DEVICE Keys overlap(Keys a, Keys b) {
  return {std::max(a.first, b.first), std::min(a.end, b.end)};
}

AICF_HOST_DEVICE Keys hull(Keys a, Keys b) {
  return {std::min(a.first, b.first), std::max(a.end, b.end)};
}

/// What a bool mask shows to some rows. Without holes, `to_all` is exact.
struct Shown {
  Keys to_any{INT32_MAX, 0};
  Keys to_all{0, INT32_MAX};
  bool has_holes = false;
};

struct Job {
  int batch, sequence, kv_head;
  int first_head, heads;
  int first_query, queries;  // without queries there is nothing to do
  Keys live;                 // of the sequence
  Keys common;               // that every row sees; may be empty
  int reach;                 // the end of the keys that the first query sees
  /// Tiles count from `origin`, whatever the queries, so a row's sums are the same in any job.
  /// There is at least one tile.
  int origin, first_tile, end_tile;
  bool has_holes;  // once it is narrowed: whether a row hides keys within its span
};

/// A row of a job. One past the job's end stands for its last, so that it can read but not write.
struct Row {
  int head, query;
  bool exists;
};

/// Where a key lies. `entry` may be wrong, since it comes from the page table.
struct Place {
  int entry, token;
};

class Jobs {
 public:
  Jobs(const sdk::Attention& whole, const Tiling& cuts)
      : call(whole),
        tiling(cuts),
        head_tiles_(sdk::ceil_div(call.group(), tiling.heads)),
        kv_heads_(call.kv_heads),
        queries_(tiling.queries),
        keys_(tiling.keys),
        key_align_(tiling.key_align),
        page_length_(std::max<int64_t>(call.page_length(), 1)),
        group_(static_cast<int>(call.group())),
        blocks_(static_cast<int>(call.blocks(job_queries()) / call.batches)) {
    const int64_t head_tiles = sdk::ceil_div(call.group(), tiling.heads);
    const int64_t units = call.batches * call.kv_heads;
    sections_ = static_cast<uint32_t>(sdk::ceil_div(units, tiling.section));
    count_ = static_cast<uint32_t>(units * head_tiles * blocks_);
    section_jobs_ = engine::Divisor(tiling.section * head_tiles * blocks_);
    width_ = engine::Divisor(tiling.section * head_tiles);
    last_width_ = engine::Divisor((units - int64_t{tiling.section} * (sections_ - 1)) * head_tiles);
  }

  [[nodiscard]] AICF_HOST_DEVICE uint32_t count() const { return count_; }

  /// What is known of a job without reading any index.
  struct Position {
    uint32_t batch, kv_head, head_tile, block;
  };

  /// Within a section the last queries come first, since a causal mask leaves them the most keys.
  [[nodiscard]] AICF_HOST_DEVICE Position position_of(uint32_t index) const {
    const auto [section, inside] = section_jobs_.divide(index);
    const auto [rank, across] =
        section + 1 == sections_ ? last_width_.divide(inside) : width_.divide(inside);
    const auto [unit, head_tile] = head_tiles_.divide(across);
    const auto [batch, kv_head] = kv_heads_.divide(section * tiling.section + unit);
    return {batch, kv_head, head_tile, blocks_ - 1 - rank};
  }

  [[nodiscard]] AICF_HOST_DEVICE Job at(uint32_t index) const { return at(position_of(index)); }

  [[nodiscard]] AICF_HOST_DEVICE Job at(const Position& position) const {
    const auto [batch, kv_head, head_tile, block_index] = position;
    const sdk::Attention::Block block = call.block(batch, block_index, job_queries());
    Job job{};
    job.batch = static_cast<int>(batch);
    job.sequence = static_cast<int>(block.sequence);
    job.kv_head = static_cast<int>(kv_head);
    job.first_head = static_cast<int>(kv_head * group_ + head_tile * tiling.heads);
    job.heads = std::min(tiling.heads, static_cast<int>(group_ - head_tile * tiling.heads));
    job.first_query = static_cast<int>(block.queries.first);
    job.queries = static_cast<int>(block.queries.size());
    job.live = {static_cast<int>(block.keys.first), static_cast<int>(block.keys.end)};
    // Queries of no sequence have no shift, and must still see nothing.
    job.reach = call.is_causal() ? std::min(static_cast<int>(job.first_query + block.shift + 1),
                                            job.live.end + 1 - job.queries)
                                 : job.live.end;
    const Keys earliest = visible(job, job.first_query);
    const Keys latest = visible(job, job.first_query + job.queries - 1);
    job.common = {latest.first, earliest.end};
    job.origin =
        job.live.first - static_cast<int>(key_align_.divide(to_index(job.live.first)).remainder);
    job.first_tile = tile_of(job, earliest.first);
    job.end_tile = tile_of(job, std::max(latest.end - 1, earliest.first)) + 1;
    return job;
  }

  /// Drops the tiles that a bool mask hides. Each row must then keep to its own span of keys.
  AICF_HOST_DEVICE void narrow(Job& job, const Shown& shown) const {
    const auto nearest_tile = [&](int key) {
      return std::clamp(tile_of(job, std::max(key, job.origin)), job.first_tile, job.end_tile - 1);
    };
    job.first_tile = nearest_tile(shown.to_any.first);
    job.end_tile = nearest_tile(shown.to_any.end - 1) + 1;
    job.common = overlap(job.common, shown.to_all);
    job.has_holes = shown.has_holes;
  }

  [[nodiscard]] AICF_HOST_DEVICE Row row(const Job& job, int band, int index) const {
    const auto [head, within] = queries_.divide(to_index(index));
    const int query = band * tiling.queries + static_cast<int>(within);
    const int last_head = job.heads - 1;
    const int last_query = job.queries - 1;
    return {job.first_head + std::min(static_cast<int>(head), last_head),
            job.first_query + std::min(query, last_query),
            static_cast<int>(head) <= last_head && query <= last_query};
  }

  /// The keys that a query sees. If there are none, `end` may lie before `first`.
  [[nodiscard]] AICF_HOST_DEVICE Keys visible(const Job& job, int query) const {
    const int end = job.reach + (call.is_causal() ? query - job.first_query : 0);
    return {std::max(job.live.first, end - static_cast<int>(call.window())), end};
  }

  [[nodiscard]] AICF_HOST_DEVICE int first_key(const Job& job, int tile) const {
    return job.origin + tile * tiling.keys;
  }

  /// It reads the page table but does not wait for the entry, so a kernel can ask ahead.
  [[nodiscard]] AICF_HOST_DEVICE Place place_of(const Job& job, int key) const {
    if (!call.is_paged()) return {job.sequence, key};
    const auto [page, token] = page_length_.divide(to_index(key));
    return {static_cast<int>(call.page_table().at(page, job.sequence)), static_cast<int>(token)};
  }

#ifdef __CUDACC__
  /// The same while an earlier kernel may still write the table. It leaves no stale entry in L1.
  [[nodiscard]] __device__ Place guess_place(int sequence, int key) const {
    if (!call.is_paged()) return {sequence, key};
    const auto [page, token] = page_length_.divide(to_index(key));
    return {__ldcv(call.page_table().address(page, sequence)), static_cast<int>(token)};
  }
#endif

  /// The place's index in the first dimension of k and v.
  [[nodiscard]] AICF_HOST_DEVICE int batch_of(Place place) const {
    return static_cast<int>(
        std::min(to_index(place.entry), static_cast<uint32_t>(call.pages() - 1)));
  }

  sdk::Attention call;
  Tiling tiling;

 private:
  static AICF_HOST_DEVICE uint32_t to_index(int value) { return static_cast<uint32_t>(value); }
  [[nodiscard]] AICF_HOST_DEVICE int job_queries() const { return tiling.bands * tiling.queries; }
  [[nodiscard]] AICF_HOST_DEVICE int tile_of(const Job& job, int key) const {
    return static_cast<int>(keys_.divide(to_index(key - job.origin)).quotient);
  }

  engine::Divisor head_tiles_, kv_heads_, queries_, keys_, key_align_, page_length_;
  engine::Divisor section_jobs_, width_, last_width_;
  int group_;
  int blocks_;  // of queries, in one batch of q
  uint32_t sections_ = 0;
  uint32_t count_ = 0;
};

/// The job that a block takes in a round, when they are dealt out forth and back. Sorted jobs then
/// add up to about the same in each block.
AICF_HOST_DEVICE uint32_t dealt_job(uint32_t round, uint32_t block, uint32_t blocks) {
  return round * blocks + (round % 2 == 0 ? block : blocks - 1 - block);
}

}  // namespace aicf::attention
