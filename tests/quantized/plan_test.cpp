#include "plugins/quantized/plan.hpp"

#include <doctest/doctest.h>

#include <aicf/base/random.hpp>

using namespace aicf;
using namespace aicf::quantized;

namespace {

AicfDeviceInfo device_of(int capability, int64_t sms, int64_t shared_bytes) {
  AicfDeviceInfo device{};
  device.compute_capability = capability;
  device.sm_count = sms;
  device.shared_memory_per_block = shared_bytes;
  device.shared_memory_per_sm = shared_bytes + 1024;
  return device;
}

const AicfDeviceInfo kHopper = device_of(90, 132, 227 << 10);
const AicfDeviceInfo kAda = device_of(89, 128, 99 << 10);

sdk::Matrix dense(AicfDtype dtype, int64_t rows, int64_t columns) {
  return {
      .dtype = dtype, .rows = rows, .columns = columns, .row_stride = columns, .column_stride = 1};
}

Problem layer(int64_t m, int64_t n, int64_t k, AicfDtype weights = AICF_U4, int64_t experts = 0) {
  Problem problem{.a = dense(AICF_BF16, m, k),
                  .weight = dense(weights, n, k),
                  .out = dense(AICF_BF16, m, n),
                  .group = 128,
                  .is_tiled = weights == AICF_U4};
  if (weights != AICF_BF16) problem.scales = dense(AICF_F16, n, sdk::ceil_div(k, 128));
  if (experts != 0) problem.ends = dense(AICF_I32, 1, problem.weight.batches = experts);
  return problem;
}

}  // namespace

TEST_CASE("few rows go to mma.sync, one wave splits K, and many rows do not") {
  const auto fastest = [](const Problem& problem) {
    std::pair<double, std::string> best{plan_mma(problem, kHopper).front().microseconds, "mma"};
    best = std::min(best, {plan_wgmma(problem, kHopper).front().microseconds, "wgmma"});
    for (const Plan& plan : plan_split(problem, kHopper))
      best = std::min(best, {plan.microseconds, "split"});
    return best.second;
  };
  CHECK(fastest(layer(1, 4096, 4096)) == "mma");
  CHECK(fastest(layer(16, 4096, 14336)) == "mma");
  CHECK(fastest(layer(128, 4096, 14336)) == "split");
  CHECK(fastest(layer(8192, 4096, 4096)) == "wgmma");
}

TEST_CASE("rows stay in shared memory while they fit, and else pass through the ring") {
  const auto half = [](int64_t m, int64_t k) { return layer(m, 4096, k, AICF_BF16); };
  CHECK(plan_resident(half(1, 4096), kHopper).front().microseconds <
        plan_streamed(half(1, 4096), kHopper).front().microseconds);
  CHECK(plan_resident(layer(1, 28672, 4096), kHopper).front().microseconds <
        plan_mma(layer(1, 28672, 4096), kHopper).front().microseconds);
  CHECK(plan_resident(half(8, 14336), kHopper).empty());
  CHECK(plan_streamed(half(32, 14336), kHopper).front().microseconds <
        plan_mma(half(32, 14336), kHopper).front().microseconds);
}

TEST_CASE("the rings fit in shared memory, and each SM gets at most one block") {
  base::Random random(4);
  for (int round = 0; round < 300; ++round) {
    const int64_t n = 2 + random.below(200000);
    const int64_t k = 64 * (1 + random.below(400));
    const Problem few = layer(1 + random.below(8), n, k, round % 2 == 0 ? AICF_U4 : AICF_BF16);
    for (const Plan& plan : plan_resident(few, kHopper)) {
      const auto shape = std::get<ResidentShape>(plan.shape);
      CHECK(shape.shared_bytes(few) <= kHopper.shared_memory_per_block);
      CHECK(shape.stages % ResidentShape::kCrews == 0);
      CHECK(shape.blocks(few) <= kHopper.sm_count);
    }
    const Problem more = layer(1 + random.below(32), n, k, AICF_BF16);
    const auto shape = std::get<StreamedShape>(plan_streamed(more, kHopper).at(0).shape);
    CHECK(shape.shared_bytes(more) <= kHopper.shared_memory_per_block);
    CHECK(shape.units_each * kHopper.sm_count >= shape.units(more).count);
  }
}

TEST_CASE("a GPU with little shared memory and no clusters has a plan for every problem") {
  base::Random random(3);
  for (int round = 0; round < 300; ++round) {
    const AicfDtype weights = std::array{AICF_U4, AICF_F8E4M3, AICF_BF16}[round % 3];
    const Problem problem = layer(1 + random.below(1 << random.below(13)), 1 + random.below(30000),
                                  16 * (1 + random.below(2000)), weights,
                                  random.one_in(2) ? 0 : 1 + random.below(kMostExperts));
    REQUIRE(mma_obstacle(problem, kAda).empty());
    const std::vector<Plan> plans = plan_mma(problem, kAda);
    REQUIRE_FALSE(plans.empty());
    const auto shape = std::get<MmaShape>(plans.front().shape);
    CHECK(std::isfinite(plans.front().microseconds));
    CHECK(shape.splits == 1);
    CHECK(shape.shared_bytes(problem) <= kAda.shared_memory_per_block);
    CHECK(shape.steps(problem) * shape.k_warps * MmaShape::depth(problem.form()) >= problem.k());
  }
}

TEST_CASE("what the kernels cannot take is declined with its cause") {
  const auto declines = [](const Problem& problem, const char* cause) {
    return mma_obstacle(problem, kHopper).find(cause) != std::string::npos &&
           wgmma_obstacle(problem, kHopper).find(cause) != std::string::npos;
  };
  Problem problem = layer(4, 64, 256);
  problem.is_tiled = false;
  CHECK(declines(problem, "packed as u4_tiles"));
  problem = layer(4, 64, 256);
  problem.group = 48;
  CHECK(declines(problem, "multiple of 32"));
  CHECK(declines(layer(4, 64, 250), "not a multiple of 16"));
  CHECK(declines(layer(4, 64, 256, AICF_BF16, kMostExperts + 1), "up to 1024 experts"));
  CHECK(wgmma_obstacle(layer(4, 64, 256), kAda) == "needs sm_90a");
}
