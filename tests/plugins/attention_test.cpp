// What every variant of attention must get right, on any device.
#include <doctest/doctest.h>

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

}  // namespace
}  // namespace aicf::test
