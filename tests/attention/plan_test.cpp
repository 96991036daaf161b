#include "plugins/attention/plan.hpp"

#include <doctest/doctest.h>

#include "attention/described.hpp"
#include "plugins/attention/obstacles.hpp"

using namespace aicf;
using namespace aicf::attention;
using test::DescribedAttention;

namespace {

constexpr const char* kLlama = "bf16:2x32x2x128 bf16:2x8x2x128 bf16:2x8x2x128 causal=true";
constexpr PrefillShape kPrefill{128, 128, 64, 2, 128, Masks::kAdded, 4.65};

}  // namespace

TEST_CASE("a decode reads each KV head once, whatever the size of its group") {
  for (const int group : {1, 3, 7, 16, 64}) {
    const DescribedAttention described(
        base::cat("f16:3x", 2 * group, "x1x64 f16:3x2x40x64 f16:3x2x40x64"));
    const Plan plan = plan_decode(described.call(), Splitting::kBest);
    CHECK(Jobs(sdk::Attention(described.call()), plan.tiling).count() == 6);
    CHECK(plan.tiling.heads * plan.tiling.queries <= 16 * plan.row_warps);
  }
}

TEST_CASE("one long sequence is split over the whole GPU, and many short ones are not split") {
  DescribedAttention described(kLlama);
  CHECK(8 * plan_decode(described.resize(1, 1, 65536).call(), Splitting::kBest).splits >= 128);
  CHECK(plan_decode(described.resize(128, 1, 512).call(), Splitting::kBest).splits == 1);
}

TEST_CASE("the invariant decode splits alike at every size") {
  DescribedAttention described(kLlama);
  const Plan one = plan_decode(described.resize(1, 1, 10).call(), Splitting::kFixed);
  const Plan many = plan_decode(described.resize(500, 70, 90000).call(), Splitting::kFixed);
  CHECK((one.rotates && many.rotates));
  CHECK(one.splits == many.splits);
  CHECK(one.row_warps == many.row_warps);
}

TEST_CASE("no cluster is planned for a GPU that has none") {
  DescribedAttention described(kLlama);
  CHECK(plan_decode(described.resize(1, 1, 1024).call(), Splitting::kBest).in_cluster);
  described.device.compute_capability = 89;
  CHECK_FALSE(plan_decode(described.call(), Splitting::kBest).in_cluster);
  CHECK_FALSE(plan_decode(described.call(), Splitting::kFixed).in_cluster);
}

TEST_CASE("few queries go to the decode kernel, and many to prefill") {
  DescribedAttention described(kLlama);
  const auto prefers_decode = [&](int64_t batch, int64_t queries, int64_t keys) {
    const sdk::Call call = described.resize(batch, queries, keys).call();
    return plan_decode(call, Splitting::kBest).microseconds <
           plan_wgmma_prefill(call, kPrefill).microseconds;
  };
  CHECK(prefers_decode(1, 1, 1024));
  CHECK(prefers_decode(128, 1, 2048));
  CHECK(prefers_decode(1, 32, 32768));
  CHECK_FALSE(prefers_decode(1, 512, 512));
  CHECK_FALSE(prefers_decode(4, 4096, 4096));
}

TEST_CASE("what the kernels cannot take is declined with its cause") {
  const auto common = [](const char* operands) {
    return common_obstacle(DescribedAttention(operands).call());
  };
  const auto wgmma = [](const char* operands) {
    return wgmma_obstacle(DescribedAttention(operands).call());
  };
  CHECK(common(kLlama) == "");
  CHECK(wgmma(kLlama) == "");
  CHECK(common("f32:1x1x2x8 f32:1x1x2x8 f32:1x1x2x8") == "needs f16 or bf16");
  CHECK(common("f16:1x1x2x264 f16:1x1x2x264 f16:1x1x2x8") == "needs heads of at most 256");
  CHECK(wgmma("f16:1x1x2x100 f16:1x1x2x100 f16:1x1x2x8") ==
        "TMA cannot load q: its rows are 200 bytes apart, which is not a multiple of 16");
  CHECK(wgmma("f16:2x1x2x8@20,16,8,1 f16:2x1x2x8 f16:2x1x2x8") ==
        "TMA cannot load q: its batches are not a multiple of 16 bytes apart");
  CHECK(wgmma("f16:1x1x2x8 f16:3x1x4x8 f16:3x1x4x8 page_table=i32:1x2") ==
        "needs pages of a multiple of 8 keys");
}
