#include <doctest/doctest.h>

#include <aicf/engine/outer_loops.hpp>
#include <random>

#include "streaming/view.hpp"

using namespace aicf;

TEST_CASE("a Divisor divides exactly, at every magnitude up to 2^63") {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  const auto any_magnitude = [&] { return static_cast<int64_t>(random() >> (1 + random() % 63)); };
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t value = trial < 63 ? int64_t{1} << trial : std::max<int64_t>(any_magnitude(), 1);
    const engine::Divisor divisor(value);
    const int64_t last_multiple = INT64_MAX / value * value;
    for (const int64_t number : {int64_t{0}, value - 1, value, any_magnitude(), last_multiple - 1,
                                 last_multiple, INT64_MAX}) {
      const auto [quotient, remainder] = divisor.divide(number);
      REQUIRE(quotient == number / value);
      REQUIRE(remainder == number % value);
      if (value > INT32_MAX) continue;
      const int64_t narrow = std::min<int64_t>(number, INT32_MAX);
      REQUIRE(divisor.divide(static_cast<uint32_t>(narrow)).quotient == narrow / value);
      REQUIRE(divisor.divide(static_cast<uint32_t>(narrow)).remainder == narrow % value);
    }
  }
}

TEST_CASE("loops too deep for one launch continue on the host, and reach the same elements") {
  const test::View out({2, 3, 2, 3, 2, 3, 2, 3});
  const test::View input({2, 3, 2, 3, 2, 3, 2, 3}, {1, -7, 50, 0, 11, 1000, -3, 2});
  const sdk::LoopNest<2> nest({out.get(), input.get()});
  const engine::OuterLoops<2> outer(nest, 0);
  REQUIRE(outer.launches() > 1);
  REQUIRE(outer.launches() * outer.in_grid().count == nest.count());
  for (int64_t index = 0; index < nest.count(); ++index) {
    const auto start = outer.start_of(index / outer.in_grid().count);
    const auto within = outer.in_grid().offsets(index % outer.in_grid().count);
    for (int i = 0; i < 2; ++i) REQUIRE(start.of[i] + within.of[i] == nest.offsets(index)[i]);
  }
}

TEST_CASE("loops of more than 2^32 steps reach their last element") {
  const test::View out({100000, 70000}, {1 << 20, 2});
  const engine::OuterLoops<1> outer(sdk::LoopNest<1>({out.get()}), 0);
  CHECK(outer.in_grid().offsets(outer.in_grid().count - 1).of[0] ==
        (int64_t{99999} << 20) + 139998);
}
