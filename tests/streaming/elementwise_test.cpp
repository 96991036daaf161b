#include <doctest/doctest.h>

#include <aicf/engine/elementwise_plan.hpp>
#include <set>

#include "streaming/view.hpp"

using namespace aicf;
using test::View;
using Strategy = engine::ElementwiseStrategy;

namespace {

engine::ElementwisePlan<2> plan_of(const View& out, const View& input) {
  return engine::ElementwisePlan<2>({out.get(), input.get()});
}

}  // namespace

TEST_CASE("the elementwise kernel follows from strides and alignment") {
  const View out({64, 100});
  const View transposed({64, 100}, {1, 64});
  CHECK(plan_of(out, out).strategy == Strategy::kDense);
  CHECK(plan_of(transposed, transposed).strategy == Strategy::kDense);
  CHECK(plan_of(out, View({64, 100}, {}, AICF_F32, 4)).strategy == Strategy::kRuns);
  CHECK(plan_of(out, View({100})).strategy == Strategy::kRuns);
  CHECK(plan_of(out, View({64, 1})).strategy == Strategy::kRuns);
  CHECK(plan_of(out, transposed).strategy == Strategy::kTiles);
  CHECK(plan_of(transposed, out).strategy == Strategy::kTiles);
  CHECK(plan_of(View({3, 100}), View({3, 100}, {1, 3})).strategy == Strategy::kRuns);
}

TEST_CASE("the threads of the runs kernel write each element once, however the output is aligned") {
  constexpr engine::ElementwiseConfig kConfig(4, 2, 1);
  for (const int64_t length : {2, 5, 46, 128, 257, 1001}) {
    for (int64_t offset = 0; offset < kConfig.width; ++offset) {
      const View out({7, length}, {}, AICF_F32, offset == 0 ? 256 : 4);
      const auto plan = plan_of(out, View({length}, {}, AICF_BF16));
      std::vector<int> writes(7 * length);
      const int step = plan.threads_x * kConfig.width;
      const int64_t segments = plan.runs.segments.value();
      REQUIRE(plan.blocks / segments * plan.threads_y >= 7);
      for (int64_t group = 0; group < plan.blocks * plan.threads_y; ++group) {
        const auto [run_block, segment] =
            plan.runs.segments.divide(static_cast<uint32_t>(group / plan.threads_y));
        const int64_t run = int64_t{run_block} * plan.threads_y + group % plan.threads_y;
        if (run >= plan.runs.runs.count) continue;
        const int64_t start = plan.runs.runs.offsets(run).of[0];
        const int covered = kConfig.run_vectors * step;
        const int64_t first = int64_t{segment} * covered - (offset + start) % kConfig.width;
        for (int64_t at = first; at < first + covered; ++at) {
          if (at >= 0 && at < length) ++writes[start + at];
        }
      }
      CHECK(std::ranges::count(writes, 1) == 7 * length);
    }
  }
}

TEST_CASE(
    "the runs kernel reads whole vectors only where they, and any around them, lie in the run") {
  const View out({7, 100});
  const auto inner = [&](const View& input) {
    return plan_of(out, input).runs.inner_vectors(0, 400, 4);
  };
  const auto aligned = inner(View({100}));
  CHECK((aligned.first == 0 && aligned.last == 96));
  const auto shifted = inner(View({100}, {}, AICF_F32, 4));
  CHECK((shifted.first == 4 && shifted.last == 92));
  CHECK(inner(View({100}, {2})).last < 0);
  CHECK(plan_of(out, View({7, 1})).runs.access[0] == engine::RunAccess::kRepeated);
}

TEST_CASE("a shared tile holds each vector once, and eight lanes read a column in eight banks") {
  for (const auto& [side, width] : {std::pair{64, 4}, {64, 8}, {128, 8}}) {
    std::set<int> places;
    for (int i = 0; i < side * side / width; ++i) {
      places.insert(engine::swizzled_vector(i / (side / width), i % (side / width), side, width));
    }
    CHECK(std::ssize(places) == side * side / width);
    CHECK(*places.rbegin() == side * side / width - 1);

    std::set<int> banks;  // of 16 bytes
    for (int lane = 0; lane < 8; ++lane) {
      banks.insert(engine::swizzled_vector(lane * width, 3, side, width) % 8);
    }
    CHECK(banks.size() == 8);
  }
}

TEST_CASE("a grid for more than 2^32 elements covers them all") {
  const View huge({int64_t{5} << 30}, {}, AICF_F16);
  const auto plan = plan_of(huge, huge);
  CHECK(plan.blocks * plan.threads_x * 8 == int64_t{5} << 30);
}
