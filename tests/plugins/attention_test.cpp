// What every variant of attention must get right, on any device.
#include <doctest/doctest.h>

#include <aicf/base/text.hpp>

#include "plugins/marked_attention.hpp"
#include "plugins/runner.hpp"

namespace aicf::test {
namespace {

void check_attention(std::initializer_list<const char*> lines) {
  for (const std::string operands : lines) {
    check_variants(Problem("attention " + operands).poison_unread());
  }
}

TEST_CASE("attention takes any strides") {
  check_attention({
      "f32:2x4x9x6@-216,6,24,-1 f32:2x2x60x6@0,1,-12,2 f32:2x2x60x5@600,300,1,60 "
      "out=f32:2x4x9x5@1,2,-40,8 causal=true",
      "bf16:2x2x5x8+1 bf16:2x1x70x8+3 bf16:2x1x70x8@560,0,8,0 mask=f16:2x1x5x70@-350,0,1,5 "
      "sinks=f64:2@-3 k_lengths=i32:2@-2~70,33",
      "f16:1x2x9x8 f16:7x1x3x8@-24,0,8,1 f16:7x1x3x8 mask=bool:1x2x9x12@0,1,-24,2 "
      "k_lengths=i32:2@0~11 page_table=i32:4x2.T q_offsets=i32:3@3~1,4,8",
  });
}

TEST_CASE("attention takes large groups, wide heads and extreme attributes") {
  check_attention({
      "f32:1x71x2x4 f32:1x1x50x4 f32:1x1x50x3 causal=true",
      "f16:1x2x2x1100 f16:1x1x9x1100 f16:1x1x9x1030",
      "f64:1x3x70x4 f64:1x1x150x4 f64:1x1x150x4 window=55 softcap=1.5 sinks=f32:3",
      "f32:1x1x9x4 f32:1x1x5x4 f32:1x1x5x4 window=9223372036854775807 softcap=50 scale=-2",
      "f32:66000x1x1x1 f32:66000x1x2x1 f32:66000x1x2x1",
  });
}

TEST_CASE("a query with no keys gives zeros") {
  for (const std::string operands : {
           "f32:2x2x3x4 f32:2x1x0x4 f32:2x1x0x4 sinks=f32:2",
           "f16:2x2x3x4 f16:2x1x9x4 f16:2x1x9x4 k_starts=i32:2~7,0 k_lengths=i32:2~3,0",
           "f32:2x2x3x4 f32:0x1x4x4 f32:0x1x4x4 page_table=i32:2x0",
           "f32:2x2x3x4 f32:3x1x0x4 f32:3x1x0x4 page_table=i32:2x2~-1",
           "f32:1x2x3x4 f32:0x1x9x4 f32:0x1x9x4 q_offsets=i32:1~0",
           "f32:1x2x3x4 f32:1x1x9x4 f32:1x1x9x4 q_offsets=i32:2~2,2",
       }) {
    check_variants_give(Problem("attention " + operands).poison_unread(), {0});
  }
  const std::string masked = "attention f32:1x2x3x4 f32:1x1x70x4 f32:1x1x70x4 mask=";
  check_variants_give(Problem(masked + "bool:70").set("mask", {0}), {0});
  check_variants_give(Problem(masked + "f32:70").set("mask", {-kInf}), {0});
}

TEST_CASE(
    "a decoded query has the bits that it has in a prefill, where batch invariance is claimed") {
  const std::string cache = " f32:1x1x130x8 f32:1x1x130x8 window=70";
  const Problem prefill("attention f32:1x1x130x8" + cache);
  const Values q = prefill.get("q");
  for_each_variant("attention", [&](const Context& context, const char* variant) {
    if (!is_batch_invariant(context, variant)) return;
    const Values whole = run(context, prefill, variant);
    for (const int64_t query : {0, 47, 48, 100, 129}) {
      Problem decode("attention f32:1x1x1x8" + cache + " k_lengths=i32:1~" +
                     std::to_string(query + 1));
      decode.set("q", {q.begin() + query * 8, q.end()});
      decode.set("k", prefill.get("k")).set("v", prefill.get("v"));
      CHECK(std::ranges::equal(run(context, decode, variant),
                               std::span(whole).subspan(query * 8, 8)));
    }
  });
}

// The cases below are in the forms that tensor-core kernels take.

void check_in_every_form(const AttentionScene& scene) {
  for (const AttentionForm& form : attention_forms()) check_marked_attention(form, scene);
}

TEST_CASE("NaN in unused slots of a cache reaches no result") {
  check_in_every_form({.kv_heads = 1, .lengths = {257, 203}});
  check_in_every_form({.kv_heads = 1, .starts = {3, 70}, .lengths = {271, 272}, .causal = true});
}

TEST_CASE("NaN in the unused part of a long cache reaches no decoded token") {
  for (const AttentionForm& form : attention_forms()) {
    if (form.queries > 4) continue;
    check_marked_attention(
        form, {.kv_heads = 1, .group = 4, .keys = 2304, .lengths = {2051, 65}, .causal = true});
  }
}

TEST_CASE("a causal mask lines up the last query with the last key" * doctest::test_suite("long")) {
  check_in_every_form({.sequences = 1, .causal = true});
  check_in_every_form({.sequences = 1, .window = 70});
}

TEST_CASE("queries that stand before every key give zeros") {
  check_in_every_form({.kv_heads = 1, .lengths = {2, 70}, .causal = true});
  check_in_every_form({.kv_heads = 1, .starts = {270, 130}, .window = 100});
  check_in_every_form({.sequences = 1, .kv_heads = 1, .keys = 48, .causal = true});
}

TEST_CASE("queries whose keys are all masked give zeros") {
  for (const auto& [dtype, size, queries, is_paged] : attention_forms()) {
    const std::string cache = base::cat(" ", dtype, is_paged ? ":9x1x16x" : ":1x1x144x", size);
    const std::string line = base::cat("attention ", dtype, ":1x2x", queries, "x", size, cache,
                                       cache, is_paged ? " page_table=i32:1x9" : "", " mask=");
    const std::string shape = base::cat(":", queries, "x144");
    check_variants_give(Problem(base::cat(line, "bool", shape)).set("mask", {0}), {0});
    check_variants_give(Problem(base::cat(line, dtype, shape)).set("mask", {-kInf}), {0});
  }
}

TEST_CASE("a bool mask may hide whole tiles of keys" * doctest::test_suite("long")) {
  constexpr int64_t kQueries = 150;
  constexpr int64_t kKeys = 528;
  // Rows are counted through all of the mask's heads and batches.
  const std::vector<bool (*)(int64_t row, int64_t key)> patterns{
      [](int64_t row, int64_t key) { return key <= row + 128; },
      [](int64_t row, int64_t key) { return key / 131 == (row / 70 + 2) % 4; },
      [](int64_t row, int64_t key) { return row % 149 > 3 && key >= 256 && key < 384; },
      [](int64_t row, int64_t key) { return key > 140 && (key != 300 || row % kQueries != 141); },
  };
  for (const auto& [q, cache, others] : std::vector<std::array<const char*, 3>>{
           {"bf16:2x2x150x128", "bf16:2x1x528x128", "mask=bool:2x1x150x528"},
           {"f16:1x3x150x64", "f16:1x1x528x64", "mask=bool:3x150x528+1 softcap=2 sinks=f32:3"},
           {"f16:2x1x150x256", "f16:2x1x528x256", "mask=bool:2x1x1x528 k_starts=i32:2~5,270"},
           {"bf16:1x2x150x64", "bf16:66x1x16x64",
            "mask=bool:150x528 page_table=i32:2x33 q_offsets=i32:3~0,17,149 window=300"},
       }) {
    Problem problem(base::cat("attention ", q, " ", cache, " ", cache, " ", others));
    for (const auto shows : patterns) {
      problem.fill("mask", [&](int64_t index) { return shows(index / kKeys, index % kKeys); });
      check_variants(problem);
    }
  }
}

TEST_CASE("an added mask's rows may start at any element" * doctest::test_suite("long")) {
  for (const char* mask : {"bf16:70x300", "bf16:70x300+1", "f32:70x300", "f32:70x300@301,1"}) {
    check_variants(
        base::cat("attention bf16:1x2x70x64 bf16:1x1x300x64 bf16:1x1x300x64 mask=", mask));
  }
}

TEST_CASE("groups of 3 and of 7 heads each read their own KV head" * doctest::test_suite("long")) {
  check_in_every_form({.sequences = 1, .group = 3});
  check_in_every_form({.sequences = 1, .group = 7, .keys = 208, .causal = true});
}

TEST_CASE("empty sequences give zeros, and leave the others alone") {
  check_in_every_form({.sequences = 3, .kv_heads = 1, .keys = 144, .lengths = {0, 131, 0}});
  check_in_every_form({.sequences = 4,
                       .kv_heads = 1,
                       .keys = 208,
                       .lengths = {50, 0, 0, 205},
                       .has_queries = {0, 1, 0, 1},
                       .causal = true});
}

#ifdef __linux__  // where only the pages that hold elements take memory
TEST_CASE("attention is right at offsets past 2^31 elements" * doctest::test_suite("long")) {
  if (!has_memory_for_huge_tensors()) return;
  for (const AttentionForm& form : attention_forms()) {
    for (const int axis : {0, 1, 2}) {
      check_marked_attention(form,
                             {.group = 1, .keys = 208, .causal = true, .far_cache_axis = axis});
      if (axis == 2 && form.queries == 1) continue;
      check_marked_attention(form, {.group = 1, .keys = 48, .far_query_axis = axis});
    }
  }
}
#endif

/// Of the last `count` tokens of each head of the last sequence.
Values last_rows(const Values& all, const std::vector<int64_t>& shape, int64_t count) {
  Values rows;
  for (int64_t head = shape[1] - 1; head >= 0; --head) {
    const auto end = all.end() - head * shape[2] * shape[3];
    rows.insert(rows.end(), end - count * shape[3], end);
  }
  return rows;
}

/// The keys or values of the last sequence, in their order. There must be one KV head.
Values last_cache(const Problem& problem, const char* name, int64_t keys) {
  const Values all = problem.get(name);
  const std::vector<int64_t>& shape = problem.operand(name).spec.shape;
  if (shape[2] == keys) return last_rows(all, shape, keys);
  const Values table = problem.get("page_table");
  const int64_t page_size = shape[2] * shape[3];
  Values cache;
  for (const double page : std::span(table).last(keys / shape[2])) {
    const auto first = all.begin() + static_cast<int64_t>(page) * page_size;
    cache.insert(cache.end(), first, first + page_size);
  }
  return cache;
}

TEST_CASE("a sequence's last tokens have the same bits alone, where batch invariance is claimed" *
          doctest::test_suite("long")) {
  for (const AttentionForm& form : attention_forms()) {
    const AttentionScene scene{
        .kv_heads = 1, .group = 3, .keys = 1104, .lengths = {300, 1101}, .causal = true};
    const Problem batch = attention_problem(form, scene);
    const std::vector<int64_t>& shape = batch.operand("q").spec.shape;

    // A prefill ends with four decoded tokens, and those end with one.
    AttentionForm shorter = form;
    shorter.queries = form.queries > 4 ? 4 : 1;
    AttentionScene last = scene;
    last.sequences = 1;
    last.lengths = {scene.lengths.back()};
    Problem alone = attention_problem(shorter, last);
    alone.set("q", last_rows(batch.get("q"), shape, shorter.queries));
    for (const char* cache : {"k", "v"}) alone.set(cache, last_cache(batch, cache, scene.keys));
    if (form.is_paged) alone.fill("page_table", [](int64_t page) { return page; });

    for_each_variant("attention", [&](const Context& context, const char* variant) {
      if (!is_batch_invariant(context, variant)) return;
      INFO(batch.line());
      const Values together = last_rows(run(context, batch, variant), shape, shorter.queries);
      CHECK(std::ranges::equal(run(context, alone, variant), together));
    });
  }
}

uint64_t workspace_for(const Context& context, const char* variant, const std::string& operands) {
  const auto problem =
      formats::bind(formats::parse_sample("attention", operands), builtin_op("attention"));
  std::vector<TensorDesc> tensors(problem.inputs.size());
  std::vector<const TensorDesc*> inputs(tensors.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!problem.inputs[i]) continue;
    tensors[i] = formats::describe(*problem.inputs[i], nullptr, suite_device());
    inputs[i] = &tensors[i];
  }
  const CallOptions options{.attr = problem.attributes.data(), .variant = variant};
  return context.plan("attention", Operands(inputs), {tensors[AICF_ATTENTION_Q]}, options)
      .workspace_size();
}

TEST_CASE("no workspace of attention grows with the queries times the keys") {
  const auto operands = [](int64_t tokens, const std::string& kind) {
    const std::string q = base::cat("bf16:1x2x", tokens, "x64 ");
    if (kind == "paged") {
      const std::string pool = base::cat("bf16:", tokens / 16, "x2x16x64 ");
      return base::cat(q, pool, pool, "causal=true page_table=i32:1x", tokens / 16);
    }
    return base::cat(q, q, q,
                     kind == "masked" ? base::cat("mask=bool:", tokens, "x", tokens) : kind);
  };
  for (const char* kind : {"causal=false", "causal=true", "masked", "paged"}) {
    INFO(std::string(kind));
    for_each_variant("attention", [&](const Context& context, const char* variant) {
      // Four times the tokens are sixteen times the scores.
      const uint64_t before = workspace_for(context, variant, operands(16384, kind));
      CHECK(workspace_for(context, variant, operands(65536, kind)) <= 5 * before + (1 << 20));
    });
  }
}

}  // namespace
}  // namespace aicf::test
