// What every variant of gemm_quantized and gemm_grouped must get right, on any device.
#include <doctest/doctest.h>

#include "plugins/runner.hpp"

namespace aicf::test {
namespace {

TEST_CASE("quantised products take any strides, groups and formats") {
  for (const char* line : {
           "gemm_quantized f32:7x141 u4:70x141 f32:70x21 zeros=u8:70x21 group=7",
           "gemm_quantized f16:140x9.T u4:140x20.T bf16:7x2@-1,7 zeros=u8:7x2@0,-1 group_rows=3",
           "gemm_quantized bf16:3x50@-50,1 u4:9x50@-51,-1 f64:9x1 out=bf16:9x3.T",
           "gemm_quantized f64:13x203 u4:77x203%1 f16:77x3 group=96 bias=f32:13x1",
           ("gemm_quantized f8e4m3:301x8.T f8e4m3:5x301@603,2 f32:5x7 zeros=u8:5x7 "
            "a_scales=f32:8x7@-1,8 group=48"),
           "gemm_quantized f32:2x9 u4:3x9 f32:1x1 group=1000000000000 group_rows=1000000000000",
           "gemm_quantized f16:9x64 u4:300x64 f16:300x1 c=f16:9x300 activation=gelu out=@c",
           "gemm_quantized f32:3x0 u4:4x0 f32:4x0 bias=f32:4",
           "gemm_grouped bf16:150x20 u4:3x17x20%1 i32:3@-2~70,70,141 scales=f32:3x17x1@-1,3,0",
           "gemm_grouped f32:600x3 f32:2x3x5@0,5,1.T i32:2~1,590 bias=f32:2x1",
           "gemm_grouped f32:66000x2 f32:2x2x2 i32:2~1,65999",
       }) {
    check_variants(Problem(line).poison_unread());
  }
}

TEST_CASE("packed weights take the widths and groups of real models") {
  for (const char* line : {
           "gemm_quantized bf16:3x10944 u4:24x10944%1 f16:86x24.T zeros=u8:86x24.T",
           "gemm_quantized f16:17x7392 u4:9x7392%1 f16:9x231 group=32",
           "gemm_quantized bf16:40x576 u4:20x576%1 f16:20x9 group=64",
           "gemm_quantized f16:1x7392 u4:33x7392%1 bf16:33x1 group=7392",
       }) {
    check_variants(line);
  }
}

TEST_CASE("block-scaled rows take narrow tiles, odd counts of steps, and pairs of blocks") {
  for (const char* line : {
           "gemm_quantized f8e4m3:100x640 f8e4m3:328x640 bf16:3x5 a_scales=f32:100x5 "
           "group_rows=128",
           "gemm_quantized f8e4m3:33x4480 f8e4m3:160x4480 f32:2x35 a_scales=f32:35x33.T "
           "group_rows=128",
           "gemm_quantized f8e4m3:2100x128 f8e4m3:4232x128 f32:34x1 a_scales=f32:2100x1 "
           "group_rows=128",
       }) {
    check_variants(line);
  }
}

TEST_CASE("experts may be empty, take every row, or end within a tile") {
  for (const char* ends : {"0,0,70,70", "70,70,70,70", "1,33,33,69", "0,0,0,5"}) {
    for (const char* operands : {
             "bf16:70x32 bf16:4x24x32",
             "f16:70x32 u4:4x24x32%1 scales=f16:4x24x1",
             "bf16:70x32 f8e4m3:4x24x32 scales=f32:4x1x1 group_rows=128",
             "f8e4m3:70x32 f8e4m3:4x24x32 scales=f32:4x1x1 a_scales=f32:70x1 group_rows=128",
         }) {
      check_variants(
          Problem(base::cat("gemm_grouped ", operands, " ends=i32:4~", ends)).poison_unread());
    }
  }
}

TEST_CASE("every fp8 weight has its value beside 16-bit rows") {
  for (const std::string dtype : {"f16", "bf16"}) {
    Problem problem("gemm_quantized " + dtype + ":1x16 f8e4m3:256x16 f32:256x1");
    auto* bits = static_cast<uint8_t*>(problem.operand("weight").desc().data);
    for (int i = 0; i < 256 * 16; ++i) bits[i] = static_cast<uint8_t>(i / 16);
    Values expected;
    for (int code = 0; code < 256; ++code) expected.push_back(problem.get("weight")[16 * code]);
    check_variants_give(problem.set("a", {1.0 / 16}).set("scales", {1}), expected);
  }
}

TEST_CASE("every fp8 weight and every zero point has its value") {
  const auto counting = [](int64_t i) { return static_cast<double>(i); };
  Problem fp8("gemm_quantized f32:1x1 f8e4m3:256x1 f32:256x1");
  auto* bits = static_cast<uint8_t*>(fp8.operand("weight").desc().data);
  std::iota(bits, bits + 256, uint8_t{0});
  check_variants_give(fp8.set("a", {1}).set("scales", {1}), fp8.get("weight"));

  Problem u4("gemm_quantized f32:1x1 u4:256x1 f32:256x1 zeros=u8:256x1");
  u4.set("a", {-1}).set("weight", {0}).set("scales", {1}).fill("zeros", counting);
  check_variants_give(u4, u4.get("zeros"));
}

TEST_CASE("rows of no expert are zeros, without bias or activation") {
  for (const std::string experts : {"f32:2x5x8 i32:2~0,0", "f32:0x5x8 i32:0"}) {
    Problem problem("gemm_grouped f32:70x8 " + experts + " bias=f32:5 activation=silu");
    check_variants_give(problem.poison_unread(), {0});
  }
}

TEST_CASE("only the weight may be packed") {
  const Problem problem("gemm_quantized f16:4x64%1 u4:16x64 f16:16x1");
  CHECK_THROWS_AS(run(suite_contexts().front(), problem), Error);
}

TEST_CASE("a lone row has the bits that it has in a batch, where batch invariance is claimed") {
  const std::string weights = "x300 u4:70x300 f32:70x3";
  const Problem batch("gemm_quantized f32:40" + weights);
  Problem lone("gemm_quantized f32:1" + weights);
  for (const char* name : {"a", "weight", "scales"}) lone.set(name, batch.get(name));
  for_each_variant("gemm_quantized", [&](const Context& context, const char* variant) {
    if (!is_batch_invariant(context, variant)) return;
    const Values whole = run(context, batch, variant);
    CHECK(std::ranges::equal(run(context, lone, variant), std::span(whole).first(70)));
  });
}

}  // namespace
}  // namespace aicf::test
