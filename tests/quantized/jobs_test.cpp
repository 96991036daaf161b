#include "plugins/quantized/jobs.hpp"

#include <doctest/doctest.h>

#include <aicf/base/random.hpp>
#include <numeric>

using namespace aicf;
using namespace aicf::quantized;

namespace {

Problem problem_of(int64_t m, int64_t n, std::vector<int32_t>& ends, bool is_gated = false) {
  Problem problem{
      .a = {}, .weight = {.batches = std::ssize(ends)}, .out = {.rows = m, .columns = n}};
  problem.is_gated = is_gated;
  if (!ends.empty()) problem.ends = {.data = ends.data(), .dtype = AICF_I32, .column_stride = 1};
  return problem;
}

std::vector<Job> all_jobs(const Jobs& jobs) {
  std::vector<RunStart> table{{0, 0}};
  for (int run = 1; run <= jobs.experts + 1 && jobs.experts != 0; ++run) {
    const int row = jobs.first_row_of(run);
    const int tile = table.back().tile + jobs.tiles_of(row - table.back().row);
    table.push_back({row, std::min(tile, jobs.most_tiles)});
  }
  std::vector<Job> all;
  all.reserve(jobs.count(table.data()));
  for (int i = 0; i < jobs.count(table.data()); ++i) all.push_back(jobs.at(i, table.data()));
  return all;
}

int any_tile_rows(base::Random& random) {
  return random.one_in(3) ? 8 << random.below(2) : 32 * (1 + random.below(8));
}

}  // namespace

TEST_CASE("the jobs cover each row and block once, with that row's expert") {
  base::Random random(1);
  for (int round = 0; round < 300; ++round) {
    const int m = 1 + random.below(random.one_in(2) ? 20 : 3000);
    std::vector<int32_t> ends(random.one_in(4) ? 0 : 1 + random.below(70));
    for (int32_t& end : ends) end = random.one_in(5) ? m : random.below(m + 1);
    std::ranges::sort(ends);
    const Jobs jobs(problem_of(m, 1 + random.below(700), ends, random.one_in(2)),
                    any_tile_rows(random), 128);
    std::vector<int> visits(static_cast<size_t>(m) * jobs.blocks);
    bool is_right = true;
    for (const Job& job : all_jobs(jobs)) {
      is_right &= job.rows > 0 && job.rows <= jobs.tile_rows;
      for (int row = job.first_row; row < job.first_row + job.rows; ++row) {
        ++visits.at(row * jobs.blocks + job.first_column / jobs.block_columns);
        is_right &= job.expert == std::ranges::upper_bound(ends, row) - ends.begin();
      }
    }
    CAPTURE(round);
    CHECK(is_right);
    CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
  }
}

TEST_CASE("no job leaves the output, whatever the ends hold") {
  base::Random random(2);
  for (int round = 0; round < 300; ++round) {
    const int m = 1 + random.below(900);
    std::vector<int32_t> ends(1 + random.below(40));
    for (int32_t& end : ends) {
      end = static_cast<int32_t>(random.one_in(4) ? random.next() : random.below(m + 1));
    }
    const Jobs jobs(problem_of(m, 300, ends), any_tile_rows(random), 64);
    CHECK(std::ranges::all_of(all_jobs(jobs), [&](const Job& job) {
      return job.rows > 0 && job.rows <= jobs.tile_rows && job.first_row >= 0 &&
             job.first_row + job.rows <= m && job.first_column >= 0 && job.first_column < 300 &&
             job.expert <= jobs.experts;
    }));
  }
}

TEST_CASE("an expert with a few rows more than a tile gets two even tiles") {
  std::vector<int32_t> ends{270};
  const std::vector<Job> jobs = all_jobs(Jobs(problem_of(270, 128, ends), 256, 128));
  REQUIRE(jobs.size() == 2);
  CHECK(jobs[0].rows == 160);
  CHECK(jobs[1].rows == 110);
}

TEST_CASE("a gate and its partner lie half a unit apart") {
  const Columns columns{100, /*is_gated=*/true};
  for (const unsigned unit : {32U, 64U}) {
    for (int column = 0; column < 64; ++column) {
      const int local = columns.local_of(column, unit);
      CHECK(columns.weight_row(64, local, unit) == std::min(64 + column, 99));
      CHECK(columns.weight_row(64, local + unit / 2, unit) == 100 + std::min(64 + column, 99));
    }
  }
}
