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
      for (int64_t thread = 0; thread < plan.blocks * plan.threads; ++thread) {
        const auto place = plan.runs.place_of(thread, kConfig.run_vectors);
        if (place.run >= plan.runs.runs.count) continue;
        const int64_t start = plan.runs.runs.offsets(place.run).of[0];
        for (int i = 0; i < kConfig.run_vectors * kConfig.width; ++i) {
          const int64_t vector = place.first_vector + i / kConfig.width * plan.runs.lanes();
          const int64_t at =
              vector * kConfig.width + i % kConfig.width - (offset + start) % kConfig.width;
          if (at >= 0 && at < length) ++writes[start + at];
        }
      }
      CHECK(std::ranges::count(writes, 1) == 7 * length);
    }
  }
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
  CHECK(plan.blocks * plan.threads * 8 == int64_t{5} << 30);
}
