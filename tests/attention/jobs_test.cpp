#include "plugins/attention/jobs.hpp"

#include <doctest/doctest.h>

#include <aicf/base/random.hpp>
#include <map>

#include "attention/described.hpp"
#include "plugins/attention/mask_spans.hpp"

using namespace aicf;
using namespace aicf::attention;

namespace {

std::string random_operands(base::Random& random) {
  const int64_t sequences = random.between(1, 4);
  const int64_t kv_heads = random.between(1, 3);
  const bool is_ragged = random.one_in(3);
  const bool is_paged = random.one_in(3);
  const std::string cache = base::cat(" f16:", is_paged ? 9 : sequences, "x", kv_heads, "x",
                                      is_paged ? 8 : random.between(1, 70), "x1");
  std::string text =
      base::cat("f16:", is_ragged ? 1 : sequences, "x", kv_heads * random.between(1, 7), "x",
                random.between(1, 40), "x1", cache, cache);
  if (random.one_in(2)) text += base::cat(" k_starts=i32:", sequences);
  if (random.one_in(2)) text += base::cat(" k_lengths=i32:", sequences);
  if (is_paged) text += base::cat(" page_table=i32:", sequences, "x", random.between(1, 9));
  if (is_ragged) text += base::cat(" q_offsets=i32:", sequences + 1);
  if (random.one_in(2)) text += " causal=true";
  if (random.one_in(3)) text += base::cat(" window=", random.between(1, 30));
  return text;
}

Tiling random_tiling(base::Random& random, const sdk::Attention& call) {
  const auto up_to = [&](int64_t most) { return static_cast<int>(random.between(1, most)); };
  return {.heads = up_to(call.group()),
          .queries = up_to(9),
          .bands = up_to(3),
          .keys = 8 * up_to(3),
          .key_align = random.one_in(2) ? 8 : 1,
          .section = up_to(call.batches * call.kv_heads)};
}

/// Calls `visit(job, row)` for each row that a kernel would write.
template <class Visitor>
void for_each_row(const Jobs& jobs, Visitor visit) {
  for (uint32_t index = 0; index < jobs.count(); ++index) {
    const Job job = jobs.at(index);
    for (int band = 0; band < jobs.tiling.bands; ++band) {
      for (int row = 0; row <= jobs.tiling.heads * jobs.tiling.queries; ++row) {
        if (const Row found = jobs.row(job, band, row); found.exists) visit(job, found);
      }
    }
  }
}

/// What the op's own view says of each query, by batch and query.
std::map<std::pair<int64_t, int64_t>, sdk::Range> visible_keys(const sdk::Attention& call) {
  std::map<std::pair<int64_t, int64_t>, sdk::Range> keys;
  for (int64_t index = 0; index < call.blocks(1); ++index) {
    const sdk::Attention::Block block = call.block(index, 1);
    if (block.queries.size() == 0) continue;
    keys[{block.batch, block.queries.first}] = call.visible(block, block.queries.first);
  }
  return keys;
}

void check_row(const Jobs& jobs, const Job& job, const Row& row, sdk::Range expected) {
  const Keys seen = jobs.visible(job, row.query);
  REQUIRE(job.kv_head == row.head / jobs.call.group());
  REQUIRE(job.first_tile < job.end_tile);
  REQUIRE(jobs.first_key(job, job.first_tile) % jobs.tiling.key_align == 0);
  REQUIRE(std::max(seen.end - seen.first, 0) == expected.size());
  // Kernels mask no key that is common to all rows.
  REQUIRE(job.common.first >= seen.first);
  REQUIRE(job.common.end <= seen.end);
  if (expected.size() == 0) return;
  REQUIRE(seen.first == expected.first);
  REQUIRE(jobs.first_key(job, job.first_tile) <= seen.first);
  REQUIRE(jobs.first_key(job, job.end_tile) >= seen.end);
  const Place place = jobs.place_of(job, seen.first);
  const sdk::Attention::Place right = jobs.call.place_of(job.sequence, seen.first);
  REQUIRE(jobs.batch_of(place) == right.batch);
  REQUIRE(place.token == right.token);
}

/// Each row shows one run of keys, which may be empty, and seldom has a hole.
void fill_with_runs(base::Random& random, const sdk::Attention& call, const MaskSpans& spans) {
  const int64_t middle = random.between(0, call.keys);
  for (int index = 0; index < spans.count(); ++index) {
    auto* row = static_cast<uint8_t*>(call.mask.data) + spans.row_offset(call.mask, index);
    const int64_t first = middle - random.between(-1, 20);
    const int64_t end = middle + random.between(-1, 20);
    const int64_t hole = random.one_in(30) ? middle : -1;
    for (int key = 0; key < call.keys; ++key) {
      row[key] = key >= first && key < end && key != hole ? 1 : 0;
      if (row[key] != 0) spans[index].show(key);
    }
  }
}

/// A row of a narrowed job must weigh just the keys that it weighs in the whole job.
void check_narrowed(const Jobs& jobs, const MaskSpans& spans, const Job& job, const Row& row) {
  const auto has = [](Keys keys, int key) { return key >= keys.first && key < keys.end; };
  const sdk::Heads& mask = jobs.call.mask;
  const auto* shows =
      static_cast<uint8_t*>(mask.data) + mask.offset(job.batch, row.head, row.query);
  Job narrowed = job;
  jobs.narrow(narrowed, spans.shown_to(job, 0, 1));
  REQUIRE(narrowed.first_tile < narrowed.end_tile);
  const Keys tiles{jobs.first_key(job, narrowed.first_tile),
                   jobs.first_key(job, narrowed.end_tile)};
  const Keys visible = jobs.visible(job, row.query);
  const Keys limits = overlap(visible, spans.of(job.batch, row.head, row.query).keys);
  for (int key = 0; key < jobs.call.keys; ++key) {
    const bool is_weighed = has(tiles, key) && (has(narrowed.common, key) || has(limits, key)) &&
                            (!narrowed.has_holes || shows[key] != 0);
    REQUIRE(is_weighed == (has(visible, key) && shows[key] != 0));
  }
}

}  // namespace

TEST_CASE("jobs write each row once, and their tiles hold all the keys that it sees") {
  base::Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::string operands = random_operands(random);
    CAPTURE(operands);
    const test::DescribedAttention described(operands);
    const sdk::Attention call(described.call());
    const Jobs jobs(call, random_tiling(random, call));
    const auto expected = visible_keys(call);
    std::vector<int> writes(static_cast<size_t>(call.batches * call.q_heads * call.queries));
    for_each_row(jobs, [&](const Job& job, const Row& row) {
      ++writes.at((job.batch * call.q_heads + row.head) * call.queries + row.query);
      check_row(jobs, job, row, expected.at({job.batch, row.query}));
    });
    REQUIRE(std::ranges::count(writes, 1) == std::ssize(writes));
  }
}

TEST_CASE("a job that is narrowed to a bool mask's spans keeps the keys that the mask shows") {
  base::Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    std::string operands = random_operands(random);
    const sdk::Attention sizes(test::DescribedAttention(operands).call());
    const auto or_one = [&](int64_t length) { return random.one_in(3) ? 1 : length; };
    operands += base::cat(" mask=bool:", or_one(sizes.batches), "x", or_one(sizes.q_heads), "x",
                          or_one(sizes.queries), "x", sizes.keys);
    CAPTURE(operands);
    const test::DescribedAttention described(operands);
    const sdk::Attention call(described.call());
    std::vector<Span> memory(static_cast<size_t>(MaskSpans(call).count()));
    const MaskSpans spans(call, memory.data());
    fill_with_runs(random, call, spans);
    const Jobs jobs(call, random_tiling(random, call));
    for_each_row(jobs,
                 [&](const Job& job, const Row& row) { check_narrowed(jobs, spans, job, row); });
  }
}

TEST_CASE("a causal bool mask leaves the tiles that `causal` does, and need not be read") {
  const std::string operands = "f16:1x1x64x1 f16:1x1x64x1 f16:1x1x64x1 ";
  const test::DescribedAttention by_attribute(operands + "causal=true");
  const test::DescribedAttention by_mask(operands + "mask=bool:64x64");
  const Tiling tiling{.queries = 8, .bands = 2, .keys = 8};
  const Jobs causal(sdk::Attention(by_attribute.call()), tiling);
  const Jobs masked(sdk::Attention(by_mask.call()), tiling);
  std::vector<Span> memory(64);
  for (int query = 0; query < 64; ++query) {
    for (int key = 0; key <= query; ++key) memory[query].show(key);
  }
  const MaskSpans spans(masked.call, memory.data());
  for (uint32_t index = 0; index < masked.count(); ++index) {
    Job job = masked.at(index);
    masked.narrow(job, spans.shown_to(job, 0, 1));
    CHECK(job.end_tile == causal.at(index).end_tile);
    CHECK(job.common.end == causal.at(index).common.end);
    CHECK_FALSE(job.has_holes);
  }
}

TEST_CASE("wrong indices keep a job's rows, keys and pages within their tensors") {
  test::DescribedAttention described(
      "f16:1x4x21x1 f16:5x2x8x1 f16:5x2x8x1 k_starts=i32:3 k_lengths=i32:3 page_table=i32:3x4 "
      "q_offsets=i32:4 causal=true");
  described.problem()
      .set("k_starts", {-7, 40, 3})
      .set("k_lengths", {INT32_MAX, 9, INT32_MIN})
      .set("page_table", {-1, 5, INT32_MAX, INT32_MIN})
      .set("q_offsets", {-3, 15, 4, 99});
  const Jobs jobs(sdk::Attention(described.call()), {.heads = 2, .queries = 4, .keys = 16});
  int keys = 0;
  for_each_row(jobs, [&](const Job& job, const Row& row) {
    REQUIRE((row.query >= 0 && row.query < 21));
    REQUIRE((job.live.first >= 0 && job.live.end <= 32));
    for (int key = job.live.first; key < job.live.end; ++key, ++keys) {
      const int page = jobs.batch_of(jobs.place_of(job, key));
      REQUIRE((page >= 0 && page < 5));
    }
  });
  CHECK(keys > 0);
}

TEST_CASE(
    "a section's causal jobs come longest first, and dealing them gives each block a like sum") {
  test::DescribedAttention described("f16:1x8x1x1 f16:1x8x1x1 f16:1x8x1x1 causal=true");
  const Jobs jobs(sdk::Attention(described.resize(2, 4096, 4096).call()),
                  {.queries = 64, .bands = 2, .keys = 128, .section = 16});
  for (uint32_t index = 1; index < jobs.count(); ++index) {
    REQUIRE(jobs.at(index).end_tile <= jobs.at(index - 1).end_tile);
  }
  constexpr uint32_t kBlocks = 132;
  std::vector<int> sums(kBlocks);
  std::vector<int> takers(jobs.count());
  for (uint32_t block = 0; block < kBlocks; ++block) {
    for (uint32_t round = 0; dealt_job(round, block, kBlocks) < jobs.count(); ++round) {
      sums[block] += jobs.at(dealt_job(round, block, kBlocks)).end_tile;
      ++takers[dealt_job(round, block, kBlocks)];
    }
  }
  CHECK(std::ranges::count(takers, 1) == std::ssize(takers));
  CHECK(std::ranges::max(sums) - std::ranges::min(sums) <= 3);
}
