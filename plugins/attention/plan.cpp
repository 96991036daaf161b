#include "plan.hpp"

#include <cmath>
#include <numeric>

namespace aicf::attention {
namespace {

// Times are in microseconds on an H100. Only how our own kernels compare with each other matters.
constexpr double kTileFromMemory = 1.25;  // for 32 KiB, while every SM reads

int64_t typical_queries(const sdk::Attention& call) {
  const int64_t all = call.batches * call.queries;
  return std::max<int64_t>(1, sdk::ceil_div(all, std::max<int64_t>(call.sequences(), 1)));
}

/// Then later queries see more keys, and their jobs should start first.
bool may_be_causal(const sdk::Attention& call) {
  return call.is_causal() || (call.mask.dtype == AICF_BOOL && call.mask.token_stride != 0);
}

/// How many jobs have queries, if the sequences are alike.
int64_t busy_jobs(const sdk::Attention& call, const Tiling& tiling) {
  return std::max<int64_t>(call.sequences(), 1) * call.kv_heads *
         sdk::ceil_div(call.group(), tiling.heads) *
         sdk::ceil_div(typical_queries(call), tiling.bands * tiling.queries);
}

struct TileCounts {
  double mean = 0;
  double most = 1;
};

/// If the cache is full. It looks at no more than 32 of a sequence's jobs.
TileCounts tiles_in_jobs(const sdk::Attention& call, const Tiling& tiling) {
  const int64_t queries = typical_queries(call);
  const int64_t size = int64_t{tiling.bands} * tiling.queries;
  const int64_t blocks = sdk::ceil_div(queries, size);
  const int64_t samples = std::min<int64_t>(blocks, call.is_causal() ? 32 : 1);
  TileCounts counts;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const int64_t first_query = (2 * sample + 1) * blocks / (2 * samples) * size;
    const int64_t later = call.is_causal() ? std::max<int64_t>(queries - first_query - size, 0) : 0;
    const int64_t seen = std::min(call.keys - later, call.window() + size - 1);
    const auto tiles = static_cast<double>(sdk::ceil_div(std::max<int64_t>(seen, 1), tiling.keys));
    counts.mean += tiles / static_cast<double>(samples);
    counts.most = std::max(counts.most, tiles);
  }
  return counts;
}

/// Fills bands of `rows` with the fewest jobs. Of equals it takes the most heads, since fewer
/// queries have less of a causal mask's diagonal to cover.
Tiling tile_rows(const sdk::Call& call, int rows, int bands, int keys) {
  const sdk::Attention attention(call);
  const auto most_heads = static_cast<int>(
      attention.q.head_stride == 0 ? 1 : std::min<int64_t>(attention.group(), rows));
  Tiling best;
  for (int heads = 1; heads <= most_heads; ++heads) {
    const Tiling tiling{.heads = heads, .queries = rows / heads, .bands = bands, .keys = keys};
    if (heads == 1 || busy_jobs(attention, tiling) <= busy_jobs(attention, best)) best = tiling;
  }
  best.queries = static_cast<int>(std::min<int64_t>(best.queries, attention.queries));

  // The keys and values of a section stay in L2 while its jobs run.
  const int64_t units = attention.batches * attention.kv_heads;
  const int64_t unit_bytes =
      std::max<int64_t>(attention.keys, 1) * 2 * (attention.d + attention.dv);
  const int64_t room = may_be_causal(attention) ? call.device().l2_size * 3 / 5 : 0;
  const int64_t fitting = std::max<int64_t>(1, room / unit_bytes);
  best.section = static_cast<int>(sdk::ceil_div(units, sdk::ceil_div(units, fitting)));
  return best;
}

/// Each thread of an mma.sync kernel copies a part of a run of keys. That is quick if no run
/// crosses a page.
void align_to_runs(const sdk::Attention& call, Tiling& tiling) {
  const int run = tiling.keys * padded_head_size(call) / 1024;
  if (call.is_paged() && call.page_length() % run == 0) tiling.key_align = run;
}

double prefill_time(const sdk::Call& call, const PrefillShape& shape, const Tiling& tiling) {
  constexpr double kKeysForOverhead = 48;  // starting and ending a job cost as much as these
  const sdk::Attention attention(call);
  const auto [mean, most] = tiles_in_jobs(attention, tiling);
  const double rounds = static_cast<double>(busy_jobs(attention, tiling)) /
                        static_cast<double>(call.device().sm_count);
  const auto keys_in = [&](double tiles) { return tiles * shape.keys + kKeysForOverhead; };
  // Short jobs fill the gaps that long ones leave. Equal ones come in whole rounds.
  const double keys =
      std::max(keys_in(most), (mean < 0.9 * most ? rounds : std::ceil(rounds)) * keys_in(mean));
  const double arithmetic =
      keys * 2 * shape.band_rows * shape.bands * (shape.d + shape.dv) / (shape.rate * 1e6);
  const double bytes =
      static_cast<double>(std::max<int64_t>(attention.sequences(), 1) * attention.kv_heads) * most *
      shape.keys * 2 * (shape.d + shape.dv);
  const double memory =
      bytes / 32768 * kTileFromMemory / static_cast<double>(call.device().sm_count);
  // Neither hides all of the other.
  return 4 + std::max(arithmetic, memory) + 0.15 * std::min(arithmetic, memory);
}

/// Clusters crowd onto some of the SMs, unless they are pairs or leave half of the GPU free.
bool suits_clusters(const sdk::Call& call, int64_t jobs, int splits) {
  return call.device().compute_capability >= 90 && splits > 1 && splits <= kLargestCluster &&
         (splits == 2 || jobs * splits <= call.device().sm_count / 2);
}

/// Each SM gets about the same share of memory's speed, so the busiest one decides the time.
double decode_time(const sdk::Call& call, const Plan& plan, double tiles, int splits) {
  // A block alone on its SM waits for its own arithmetic, not for memory.
  constexpr double kTileAlone = 1.1;
  constexpr double kBlock = 0.9;
  constexpr double kSecondKernel = 1.5;
  const int64_t jobs = busy_jobs(sdk::Attention(call), plan.tiling);
  const auto blocks = static_cast<double>(jobs * splits);
  const auto sms = static_cast<double>(call.device().sm_count);
  const double arithmetic = kTileAlone * (1 + plan.row_warps) / 2;
  const double each = blocks > sms ? std::max(kTileFromMemory, 0.7 * arithmetic)
                                   : std::max(kTileFromMemory * 1.1 * blocks / sms, arithmetic);
  const double merging = splits == 1 ? 0 : suits_clusters(call, jobs, splits) ? 0.3 : kSecondKernel;
  const double rounds = std::ceil(blocks / sms);
  // An SM that is left with more than the others gets a little more than its share.
  const double busiest = std::max(tiles * static_cast<double>(jobs) / sms,
                                  (rounds > 1 ? 0.9 : 1) * rounds * std::ceil(tiles / splits));
  return 2 + busiest * each + rounds * kBlock + merging;
}

int best_splits(const sdk::Call& call, const Plan& plan, double tiles) {
  const sdk::Attention attention(call);
  const int64_t jobs = busy_jobs(attention, plan.tiling);
  const int64_t sms = call.device().sm_count;
  // The longest sequence's blocks may be left alone at the end, so they must be short.
  const bool may_differ = attention.is_uneven() && attention.sequences() > 1;
  const int64_t least =
      may_differ ? std::min(32 * sms / jobs, static_cast<int64_t>(tiles) / 32) : 1;
  const auto limited = [](int64_t splits) {
    return static_cast<int>(std::clamp<int64_t>(splits, 1, kMostSplits));
  };
  int best = limited(least);
  const auto consider = [&](int64_t count) {
    const int splits = limited(std::max(count, least));
    if (decode_time(call, plan, tiles, splits) < decode_time(call, plan, tiles, best))
      best = splits;
  };
  consider(std::min<int64_t>(kLargestCluster, sms / 2 / jobs));
  for (int64_t rounds = 1; rounds <= 12; ++rounds) {
    const int64_t most = std::max<int64_t>(rounds * sms / jobs, 1);
    // No more than it takes to give each block the same largest number of tiles.
    consider(static_cast<int64_t>(
        std::ceil(tiles / std::ceil(tiles / static_cast<double>(limited(most))))));
  }
  return best;
}

}  // namespace

int padded_head_size(const sdk::Attention& call) {
  const int64_t size = std::max(call.d, call.dv);
  return size <= 64 ? 64 : size <= 128 ? 128 : 256;
}

Plan plan_wgmma_prefill(const sdk::Call& call, const PrefillShape& shape, bool other_way) {
  const sdk::Attention attention(call);
  Plan plan{tile_rows(call, shape.band_rows, shape.bands, shape.keys)};
  if (attention.is_paged()) {
    plan.tiling.key_align = static_cast<int>(std::gcd(attention.page_length(), shape.keys));
  }
  plan.finds_spans = shape.masks == Masks::kBool;
  plan.microseconds = prefill_time(call, shape, plan.tiling);
  // Drawing costs half a microsecond. Dealing is as even if the jobs are few, and sorted as one.
  const int64_t rounds = attention.is_uneven() || plan.finds_spans ? 1 : 4;
  plan.draws_jobs =
      (Jobs(attention, plan.tiling).count() > rounds * call.device().sm_count) != other_way;
  if (!plan.draws_jobs && may_be_causal(attention))
    plan.tiling.section = static_cast<int>(attention.batches * attention.kv_heads);
  return plan;
}

Plan plan_mma_prefill(const sdk::Call& call, const PrefillShape& shape) {
  Plan plan{tile_rows(call, shape.band_rows, shape.bands, shape.keys)};
  align_to_runs(sdk::Attention(call), plan.tiling);
  plan.microseconds = prefill_time(call, shape, plan.tiling);
  return plan;
}

Plan plan_decode(const sdk::Call& call, Splitting splitting) {
  const sdk::Attention attention(call);
  const int size = padded_head_size(attention);
  Plan plan;
  const int64_t rows =
      splitting == Splitting::kFixed ? 1 : attention.group() * typical_queries(attention);
  const int fewest = kDecodeWarps / (decode_keys(size) / decode_step(size));
  plan.row_warps = std::max(fewest, rows <= 16 ? 1 : rows <= 32 ? 2 : 4);
  plan.tiling = tile_rows(call, 16 * plan.row_warps, 1, decode_keys(size));
  align_to_runs(attention, plan.tiling);

  const double tiles = tiles_in_jobs(attention, plan.tiling).most;
  plan.rotates = splitting == Splitting::kFixed;
  plan.splits = plan.rotates ? kLargestCluster : best_splits(call, plan, tiles);
  if (splitting == Splitting::kHalf) plan.splits = std::max(plan.splits / 2, 1);
  if (splitting == Splitting::kDouble) plan.splits = std::min(plan.splits * 2, kMostSplits);
  plan.microseconds = decode_time(call, plan, tiles, plan.splits);

  // With fixed splits, a second kernel would need a workspace many times the size of a long output.
  const bool stays_in_cluster = plan.rotates && call.device().compute_capability >= 90;
  plan.in_cluster =
      splitting != Splitting::kSecondKernel &&
      (stays_in_cluster || suits_clusters(call, busy_jobs(attention, plan.tiling), plan.splits));
  return plan;
}

}  // namespace aicf::attention
