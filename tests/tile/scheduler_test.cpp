#include <doctest/doctest.h>

#include <aicf/tile/scheduler.hpp>
#include <set>
#include <tuple>

using namespace aicf::tile;

namespace {

template <class TileOrder>
void check_covers_once(Extent matrix, int batches, Extent cluster, TileOrder order) {
  const Schedule<TileOrder> schedule(matrix, batches, {128, 192}, cluster, order);
  std::multiset<std::tuple<int, int, int>> visited;
  for (int job = 0; job < schedule.jobs(); ++job) {
    for (int rank = 0; rank < cluster.size(); ++rank) {
      const Coordinate at = schedule.origin(job, rank);
      if (at.row < matrix.rows && at.column < matrix.columns)
        visited.emplace(at.batch, at.row, at.column);
    }
  }
  std::multiset<std::tuple<int, int, int>> expected;
  for (int batch = 0; batch < batches; ++batch) {
    for (int row = 0; row < matrix.rows; row += 128) {
      for (int column = 0; column < matrix.columns; column += 192)
        expected.emplace(batch, row, column);
    }
  }
  CHECK((visited == expected));
}

}  // namespace

TEST_CASE("a schedule gives each tile to one block, in any order and cluster") {
  for (const Extent matrix :
       {Extent{1, 1}, {128, 192}, {129, 193}, {4000, 700}, {300, 9000}, {2500, 2500}}) {
    for (const Extent cluster : {Extent{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}}) {
      check_covers_once(matrix, 3, cluster, RowOrder{});
      for (const uint32_t band : {1, 3, 8, 100})
        check_covers_once(matrix, 2, cluster, BandOrder{band});
    }
  }
}

TEST_CASE("the tiles of one wave form a compact block") {
  const Schedule<> schedule({8192, 8192}, 1, {128, 128});
  std::set<int> rows;
  std::set<int> columns;
  for (int job = 448; job < 448 + 128; ++job) {  // across the turn from one band to the next
    rows.insert(schedule.origin(job).row);
    columns.insert(schedule.origin(job).column);
  }
  CHECK(rows.size() == 16);
  CHECK(columns.size() == 8);
}

TEST_CASE("tiles that are kept inside overlap their neighbours, and still reach the edge") {
  Schedule<RowOrder> schedule({1500, 100}, 1, {128, 128});
  CHECK(schedule.origin(11).row == 1408);
  schedule.keep_inside({1500, 100}, {8, 8});
  CHECK(schedule.origin(10).row == 1280);
  CHECK(schedule.origin(11).row == 1376);
  CHECK(schedule.origin(11).column == 0);
}

TEST_CASE("blocks with neighbouring ranks lie under one another") {
  const Schedule<> schedule({1024, 1024}, 1, {128, 64}, {2, 2});
  CHECK(schedule.origin(0, 1).row == 128);
  CHECK(schedule.origin(0, 1).column == 0);
  CHECK(schedule.origin(0, 2).column == 64);
}

TEST_CASE("a quotient is exact on both sides of each multiple, however large") {
  for (const uint32_t divisor : {1U, 3U, 7U, 66U, 1000U, 65521U, (1U << 20) - 1, 3U << 29}) {
    uint32_t wrong = 0;
    for (uint64_t multiple = divisor; multiple < (1U << 22); multiple += divisor) {
      const auto value = static_cast<uint32_t>(multiple);
      if (quotient(value, divisor) != value / divisor) ++wrong;
      if (quotient(value - 1, divisor) != value / divisor - 1) ++wrong;
    }
    CHECK_MESSAGE(wrong == 0, "by ", divisor);
    CHECK(quotient(0, divisor) == 0);
    CHECK(quotient(0xFFFFFFFF, divisor) == 0xFFFFFFFF / divisor);
  }
}
