#include <doctest/doctest.h>

#include <aicf/sdk/priority.hpp>
#include <set>

#include "plugins/smem_tiled/selection.hpp"
#include "plugins/smem_tiled/tiling.hpp"
#include "streaming/view.hpp"

using namespace aicf;
using namespace aicf::smem_tiled;
using test::View;

namespace {

sdk::Gemm gemm_of(const View& a, const View& b) {
  const View out({a.get()->shape[0], b.get()->shape[1]});
  const TensorDesc* operands[] = {a.get(), b.get(), out.get()};
  AicfCall call{};
  call.num_inputs = 2;
  call.inputs = operands;
  call.outputs = operands + 2;
  return sdk::Gemm(sdk::Call(call));
}

}  // namespace

TEST_CASE_TEMPLATE("the threads hold each output of a tile once", T, LargeTiling, SmallTiling,
                   StridedTiling) {
  std::vector<int> holders(T::kRows * T::kColumns);
  for (int thread = 0; thread < T::kThreads; ++thread) {
    for (int n = 0; n < T::kThreadRows * T::kThreadColumns; ++n) {
      ++holders.at(T::row_of(thread, n % T::kThreadRows) * T::kColumns +
                   T::column_of(thread, n / T::kThreadRows));
    }
  }
  CHECK(std::ranges::count(holders, 1) == T::kRows * T::kColumns);
}

TEST_CASE("the blocks take each tile once, when the last band is short too") {
  std::set<int64_t> tiles;
  for (uint32_t block = 0; block < 2 * 37 * 5; ++block) {
    const TilePlace place = place_of(block, 37, 5);
    REQUIRE((place.batch < 2 && place.down < 37 && place.across < 5));
    tiles.insert((place.batch * 37 + place.down) * 5 + place.across);
  }
  CHECK(tiles.size() == 2 * 37 * 5);
}

TEST_CASE("vector loads need whole aligned vectors along either axis of each factor") {
  const auto takes = [](const View& a) {
    return support_for_vectors(gemm_of(a, View({a.get()->shape[1], 64}))).priority != 0;
  };
  CHECK(takes(View({33, 64})));
  CHECK(takes(View({64, 33}, {1, 64})));
  CHECK_FALSE(takes(View({64, 33})));
  CHECK_FALSE(takes(View({64, 64}, {66, 1})));
  CHECK_FALSE(takes(View({64, 64}, {}, AICF_F32, 4)));
}

TEST_CASE("large tiles rank first only when there are enough of them to fill the GPU") {
  const auto priority = [](int64_t size, const TileFacts& tile) {
    const View square({size, size});
    return support_for_tiles(gemm_of(square, square), test::kH100, tile).priority;
  };
  CHECK(priority(4096, facts_of<LargeTiling>()) > priority(4096, facts_of<SmallTiling>()));
  CHECK(priority(4096, facts_of<LargeTiling>()) < AICF_PRIORITY_TUNED);
  CHECK(priority(1024, facts_of<SmallTiling>()) > priority(1024, facts_of<LargeTiling>()));
  CHECK(priority(64, facts_of<SmallTiling>()) > priority(64, facts_of<StridedTiling>()));
}

TEST_CASE("on 16-bit factors it ranks below a tensor-core kernel of its band that takes seconds") {
  const View square({8192, 8192}, {}, AICF_BF16);
  CHECK(support_for_tiles(gemm_of(square, square), test::kH100, facts_of<LargeTiling>()).priority <
        sdk::priority_for(1e7, AICF_PRIORITY_GENERIC));
}
