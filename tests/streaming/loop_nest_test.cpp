#include <doctest/doctest.h>

#include <aicf/sdk/loop_nest.hpp>
#include <random>
#include <set>

#include "streaming/view.hpp"

using aicf::test::View;
using Nest = aicf::sdk::LoopNest<2>;

TEST_CASE("tensors with one dense layout need one loop, whichever the order of their axes") {
  const View permuted({4, 1, 5, 6}, {1, 999, 24, 4});
  const Nest nest({permuted.get(), permuted.get()});
  REQUIRE(nest.depth() == 1);
  CHECK(nest[0].length == 120);
  CHECK(nest[0].stride == Nest::Offsets{1, 1});
}

TEST_CASE("a broadcast operand splits the loops where it starts to repeat") {
  const View out({4, 5, 6});
  const View row({6});
  const Nest nest({out.get(), row.get()});
  REQUIRE(nest.depth() == 2);
  CHECK(nest[0].stride == Nest::Offsets{1, 1});
  CHECK(nest[1].length == 20);
  CHECK(nest[1].stride == Nest::Offsets{6, 0});
  CHECK(nest.offsets(3, 1) == Nest::Offsets{18, 0});
}

TEST_CASE("a scalar takes one step, and an empty tensor of any rank none") {
  const View scalar({});
  CHECK(Nest({scalar.get(), nullptr}).count() == 1);

  std::vector<int64_t> shape(200, 2);
  shape[0] = 0;
  const View empty(shape, std::vector<int64_t>(200, 1));
  CHECK(Nest({empty.get(), nullptr}).count() == 0);
}

TEST_CASE("a skipped axis is left out") {
  const View tensor({4, 5, 6});
  const Nest nest({tensor.get(), tensor.get()}, 1);
  REQUIRE(nest.depth() == 2);
  CHECK(nest[0].length == 6);
  CHECK(nest[1].stride[0] == 30);
}

TEST_CASE("the loops visit the same pairs of elements as the shape does, with any strides") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<int64_t> shape(random() % 5 + 1);
    std::vector<int64_t> strides[2];
    for (int64_t& length : shape) {
      length = static_cast<int64_t>(random() % 3) + 1;
      for (auto& stride : strides) stride.push_back(static_cast<int64_t>(random() % 9) - 2);
    }
    const View first(shape, strides[0]);
    const View second(shape, strides[1]);
    const Nest nest({first.get(), second.get()});
    REQUIRE(nest.count() == aicf::sdk::element_count(*first.get()));

    std::multiset<Nest::Offsets> visited;
    std::multiset<Nest::Offsets> expected;
    for (int64_t index = 0; index < nest.count(); ++index) {
      visited.insert(nest.offsets(index));
      expected.insert({aicf::sdk::offset_of(*first.get(), shape, index),
                       aicf::sdk::offset_of(*second.get(), shape, index)});
    }
    CHECK(visited == expected);
  }
}
