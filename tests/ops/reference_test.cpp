// The references against values that are known without them.
#include <doctest/doctest.h>

#include <cmath>

#include "ops/problem.hpp"

namespace aicf::test {
namespace {

void check_values(const Problem& problem, const Values& known) {
  INFO(problem.line());
  const auto expected = problem.expected();
  REQUIRE(expected.size() == known.size());
  for (size_t i = 0; i < known.size(); ++i) {
    const double value = expected[i].value;
    INFO("element ", i, " is ", value, ", not ", known[i]);
    const bool close =
        std::isfinite(known[i]) && std::abs(value - known[i]) <= 1e-9 * std::abs(known[i]);
    CHECK((close || value == known[i] || (std::isnan(value) && std::isnan(known[i]))));
    CHECK(expected[i].error_bound >= 0);
    CHECK(expected[i].error_bound < kInf);
  }
}

TEST_CASE("binary ops follow broadcasts and strides") {
  check_values(Problem("add f32:2x1 f32:3").set("a", {10, 20}).set("b", {1, 2, 3}),
               {11, 12, 13, 21, 22, 23});
  check_values(Problem("sub f16:2x2.T f16:2@-1+1").set("a", {1, 2, 3, 4}).set("b", {8, 16}),
               {-7, -14, -5, -12});
  check_values(Problem("mul bf16:3 bf16:scalar").set("a", {3, kInf, kNan}).set("b", {0}),
               {0, kNan, kNan});
}

TEST_CASE("activations have their tabulated values, far into the negative tail") {
  const Values x{1, -1, -10, kInf, -kInf, kNan};
  check_values(Problem("relu f64:6").set("x", x), {1, 0, 0, kInf, 0, kNan});
  check_values(Problem("silu f64:6").set("x", x),
               {0.7310585786300, -0.2689414213700, -4.539786870243e-4, kInf, kNan, kNan});
  check_values(Problem("gelu f64:6").set("x", x),
               {0.8413447460685, -0.1586552539315, -7.619853024161e-23, kInf, kNan, kNan});
  check_values(Problem("gelu f64:2 approximate=tanh").set("x", x),
               {0.8411919906083, -0.1588080093917});
}

TEST_CASE("gemm multiplies, scales, adds and activates in that order") {
  const Values a{1, 2, 3, 4, 5, 6};
  const Values b{7, 8, 9, 10, 11, 12};
  check_values(Problem("gemm f16:2x3 f16:2x3.T").set("a", a).set("b", b), {58, 64, 139, 154});
  check_values(
      Problem("gemm f32:2x3 f32:3x2 c=f32:2x1 bias=f32:2 alpha=0.5 beta=-2 activation=relu")
          .set("a", a)
          .set("b", b)
          .set("c", {20, 1})
          .set("bias", {1, 100}),
      {0, 92, 68.5, 175});
  check_values(Problem("gemm f8e4m3:2x3 f8e4m3:3x2 a_scale=f32:2 b_scale=f32:1x2")
                   .set("a", a)
                   .set("b", b)
                   .set("a_scale", {1, 10})
                   .set("b_scale", {1, 0.5}),
               {58, 32, 1390, 770});
  check_values(Problem("gemm f32:2x1x1x3 f32:2x3x1").set("a", a).set("b", b), {50, 68, 122, 167});
}

TEST_CASE("gemm's special values are those of plain arithmetic, and beta = 0 hides c") {
  check_values(Problem("gemm f32:3x2 f32:2x2")
                   .set("a", {kInf, 1, kNan, 1, kInf, -kInf})
                   .set("b", {1, 0, 1, 2}),
               {kInf, kNan, kNan, kNan, kNan, kNan});
  check_values(Problem("gemm f32:1x0 f32:0x2 c=f32:2 bias=f32:2 beta=0")
                   .set("c", {kNan})
                   .set("bias", {3, 4}),
               {3, 4});
}

TEST_CASE("reduce folds the right axis") {
  const Values x{1, 5, 3, 4, 2, 9};
  check_values(Problem("reduce f32:2x3").set("x", x), {24});
  check_values(Problem("reduce f32:3x2.T axis=0").set("x", x), {5, 7, 12});
  check_values(Problem("reduce f32:2x3 axis=1 kind=mean").set("x", x), {3, 5});
  check_values(Problem("reduce f32:1x2x3 axis=1 kind=max").set("x", x), {4, 5, 9});
  check_values(Problem("reduce f32:2x2 axis=1 kind=min").set("x", {kNan, 1, 3, 2}), {kNan, 2});
  check_values(Problem("reduce f32:3x5000").set("x", {1, 2}), {22500});
  check_values(Problem("reduce f32:2x0 axis=1"), {0, 0});
  check_values(Problem("reduce f32:0 kind=mean"), {kNan});
}

TEST_CASE("softmax is shifted, and treats infinities as PyTorch does") {
  check_values(Problem("softmax f64:2x2 axis=0").set("x", {1000, 0, 1000 + std::log(3.0), 0}),
               {0.25, 0.5, 0.75, 0.5});
  check_values(Problem("softmax f32:4x2").set("x", {-kInf, 5, -kInf, -kInf, kInf, 1, kNan, 1}),
               {0, 1, kNan, kNan, kNan, kNan, kNan, kNan});
}

TEST_CASE("the norms use the biased variance, with eps under the root") {
  check_values(
      Problem("rms_norm f32:2 weight=f32:2 eps=3.5").set("x", {3, 4}).set("weight", {2, -1}),
      {1.5, -1});
  check_values(Problem("layer_norm f32:2 weight=f32:2 bias=f32:2 eps=16")
                   .set("x", {997, 1003})
                   .set("weight", {5, 10})
                   .set("bias", {1, 2}),
               {-2, 8});
  check_values(Problem("rms_norm f32:2").set("x", {kNan, 1}), {kNan, kNan});
  check_values(Problem("layer_norm f32:2").set("x", {kInf, 1}), {kNan, kNan});
}

/// Every score is 0, so a query gets the mean of the values that it sees: 1, 2, 4 and so on.
Problem level_attention(const std::string& operands) {
  Problem problem("attention " + operands);
  problem.set("q", {0}).fill("v", [](int64_t i) { return std::exp2(i); }).poison_unread();
  return problem;
}

TEST_CASE("attention scales, caps and masks a score in that order, and a sink takes a share") {
  const double ln3 = std::log(3.0);
  const auto check = [&](const std::string& more, double score, double known) {
    Problem problem("attention f64:1x1x1x4 f64:1x1x2x4 f64:1x1x2x1 " + more);
    problem.set("q", {score, 0, 0, 0}).set("k", {0, 1, 1, 1, 1, 1, 1, 1}).set("v", {8, 16});
    for (const char* name : {"mask", "sinks"}) {
      if (more.find(name) != std::string::npos) problem.set(name, {ln3, 0});
    }
    check_values(problem, {known});
  };
  check("", 2 * ln3, (8 + 3 * 16) / 4.0);
  check("scale=-1", ln3, (3 * 8 + 16) / 4.0);
  check("scale=4 softcap=2", std::atanh(ln3 / 2) / 2, (8 + 3 * 16) / 4.0);
  check("scale=4 softcap=2 mask=f64:2", std::atanh(ln3 / 2) / 2, (8 + 16) / 2.0);
  check("scale=4 softcap=2 sinks=f64:1", std::atanh(ln3 / 2) / 2, (8 + 3 * 16) / 7.0);
}

TEST_CASE("attention puts the last query at the last key, and gives zeros for no keys") {
  const std::string two = "f32:1x1x2x1 f32:1x1x4x1 f32:1x1x4x1 ";
  check_values(level_attention(two), {3.75, 3.75});
  check_values(level_attention(two + "causal=true"), {7 / 3.0, 3.75});
  check_values(level_attention(two + "window=2"), {3, 6});
  check_values(level_attention(two + "causal=true k_lengths=i32:1~1"), {0, 1});
  check_values(level_attention(two + "causal=true k_starts=i32:1~1 k_lengths=i32:1~3"), {2, 3});
  check_values(level_attention(two + "k_starts=i32:1~3 k_lengths=i32:1~2"), {0, 0});
  check_values(level_attention(two + "mask=bool:2x4").set("mask", {1, 0, 0, 1, 0, 0, 0, 0}),
               {4.5, 0});
}

TEST_CASE("attention finds each query's KV head, pages and sequence") {
  check_values(level_attention("f32:1x4x1x1 f32:1x2x2x1 f32:1x2x2x1"), {1.5, 1.5, 6, 6});
  const std::string paged =
      "f32:2x1x1x1 f32:3x1x2x1 f32:3x1x2x1 k_starts=i32:2~0,2 k_lengths=i32:2~3,4 "
      "page_table=i32:2x2~2,0,-1,1 ";
  check_values(level_attention(paged), {49 / 3.0, 6});
  check_values(level_attention(paged + "mask=bool:4").set("mask", {0, 1, 1, 0}), {16.5, 4});
  check_values(level_attention("f32:1x1x5x1 f32:3x1x2x1 f32:3x1x2x1 q_offsets=i32:4~1,3,3,4 "
                               "causal=true"),
               {0, 1, 1.5, 24, 0});
}

TEST_CASE("gemm_quantized takes each weight's zero and scale from its own group") {
  const auto of = [](const std::string& operands) {
    Problem problem("gemm_quantized " + operands + " group=2");
    problem.set("a", {1, 2, 3}).set("weight", {9, 10, 12, 0, 15, 7}).set("scales", {1, 10, 2, 0.5});
    return problem;
  };
  check_values(of("f32:1x3 u4:2x3 f32:2x2"), {5 + 120, 12 - 1.5});
  check_values(of("f32:1x3 u4:2x3 f32:1x2 group_rows=2"), {5 + 120, 6 - 30});
  check_values(of("f32:1x3 f8e4m3:2x3 f32:2x2"), {29 + 360, 60 + 10.5});
  check_values(of("f32:1x3 u4:2x3 f32:2x2 zeros=u8:2x2").set("zeros", {9, 0, 1, 200}),
               {2 + 360, 54 - 289.5});
  check_values(of("f8e4m3:1x3 u4:2x3 f32:2x2 a_scales=f32:1x2").set("a_scales", {2, -1}),
               {10 - 120, 24 + 1.5});
  check_values(of("f32:1x3 u4:2x3 f32:2x2 bias=f32:2 c=f32:1x2 activation=relu")
                   .set("bias", {1, 2})
                   .set("c", {100, -20}),
               {226, 0});
}

TEST_CASE("gemm_grouped gives each run of rows its expert, and the rest zeros") {
  check_values(Problem("gemm_grouped f32:4x2 f32:3x1x2 i32:3~1,1,3 bias=f32:3x1")
                   .set("a", {1, 2, 3, 4, 5, 6, kNan, kNan})
                   .set("weight", {1, 10, kNan, kNan, -1, 2})
                   .set("bias", {100, kNan, 200}),
               {121, 205, 207, 0});
  check_values(Problem("gemm_grouped f32:2x2 u4:2x1x2 i32:2~1,2 scales=f32:2x1x1 zeros=u8:2x1x1")
                   .set("a", {1, 2, 3, 4})
                   .set("weight", {5, 6, 7, 8})
                   .set("zeros", {4, 10})
                   .set("scales", {2, 3}),
               {10, -51});
}

}  // namespace
}  // namespace aicf::test
