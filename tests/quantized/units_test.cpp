#include "plugins/quantized/units.hpp"

#include <doctest/doctest.h>

#include <set>

using namespace aicf;
using namespace aicf::quantized;

namespace {

Problem with_parts(int64_t n, int64_t first, int64_t second, int64_t third) {
  const auto weight = [](int64_t rows) {
    return sdk::Matrix{.dtype = rows > 0 ? AICF_BF16 : AICF_DTYPE_NONE, .rows = rows};
  };
  Problem problem{.a = {}, .weight = weight(first), .out = {.columns = n}};
  problem.second.weight = weight(second);
  problem.third.weight = weight(third);
  return problem;
}

void check_each_strip_comes_once(const Problem& problem, const Units& units) {
  std::multiset<std::pair<int, int>> found;
  std::multiset<std::pair<int, int>> wanted;
  for (int i = 0; i < units.count * units.strips; ++i) {
    const Strip strip = units.strip(i / units.strips, i % units.strips);
    found.emplace(strip.part, strip.row);
  }
  for (int part = 0; part < kMostParts; ++part) {
    for (int row = 0; row < problem.part(part).weight.rows; row += Units::kRows)
      wanted.emplace(part, row);
  }
  CHECK(found == wanted);
}

}  // namespace

TEST_CASE("the units of a rotated weight pair the halves of each head") {
  for (const int length : {32, 64, 96, 128, 256}) {
    Problem problem = with_parts(int64_t{9} * length, int64_t{5} * length, int64_t{2} * length,
                                 int64_t{2} * length);
    problem.heads.length = length;
    const Units units(problem);
    check_each_strip_comes_once(problem, units);
    for (int unit = 0; unit < units.count; ++unit) {
      const Strip first = units.strip(unit, 0);
      CHECK(first.row % length < length / 2);
      CHECK(units.strip(unit, 1).part == first.part);
      CHECK(units.strip(unit, 1).row == first.row + length / 2);
    }
  }
}

TEST_CASE("the units of gated and of plain weights cover each strip once") {
  Problem gated = with_parts(80, 80, 80, 0);
  gated.is_gated = true;
  for (const Problem& problem : {gated, with_parts(160, 96, 32, 32), with_parts(90, 90, 0, 0)}) {
    check_each_strip_comes_once(problem, Units(problem));
    check_each_strip_comes_once(problem, Units(problem, /*has_neighbours=*/true));
  }
}
