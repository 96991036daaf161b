#include "plugins/tensor_core/stream_k.hpp"

#include <doctest/doctest.h>

#include <map>
#include <vector>

using namespace aicf::tensor_core;

namespace {

constexpr StreamKCosts kCosts{6, 3, 6};

/// A work unit, and where and when it runs if every step takes one tick and nothing waits.
struct Run {
  Steps steps;
  int cluster;
  int start;
};

/// For each job, its runs by their first step.
std::vector<std::map<int, Run>> runs_of(const StreamK& stream_k, int jobs) {
  std::vector<std::map<int, Run>> result(jobs);
  for (int cluster = 0; cluster < stream_k.clusters(); ++cluster) {
    const StreamK::Share share(stream_k, cluster);
    for (int index = 0, time = 0; index < share.size(); ++index) {
      const WorkUnit unit = share[index];
      const bool is_new =
          result.at(unit.job).emplace(unit.steps.first, Run{unit.steps, cluster, time}).second;
      if (!is_new) return {};
      time += unit.steps.count();
    }
  }
  return result;
}

/// Whether the runs do each step once, and each takes over from an earlier cluster that has ended.
bool is_one_chain(const std::map<int, Run>& runs, int steps) {
  Run previous{{0, 0}, -1, 0};
  for (const auto& [first, run] : runs) {
    if (first != previous.steps.last || run.steps.count() <= 0) return false;
    if (run.cluster <= previous.cluster) return false;
    if (run.start < previous.start + previous.steps.count()) return false;
    previous = run;
  }
  return previous.steps.last == steps;
}

bool is_sound(const StreamK& stream_k, int jobs, int steps) {
  const auto runs = runs_of(stream_k, jobs);
  if (runs.empty()) return false;
  for (int job = 0; job < jobs; ++job) {
    const bool has_partial = job >= stream_k.first_split_job() &&
                             job < stream_k.first_split_job() + stream_k.split_jobs();
    if (!is_one_chain(runs[job], steps) || has_partial != (runs[job].size() > 1)) return false;
    const Run& last = runs[job].rbegin()->second;
    if (last.start + last.steps.count() > stream_k.waves() * steps + 0.5) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("every step of every job runs once, and no cluster waits for a later one") {
  for (const int clusters : {1, 2, 7, 30, 66}) {
    for (const int steps : {1, 2, 5, 16, 64, 225}) {
      for (int jobs = 1; jobs <= 9 * clusters; ++jobs) {
        StreamK stream_k(jobs, steps, clusters);
        const bool plain_is_sound = is_sound(stream_k, jobs, steps);
        const double whole_waves = stream_k.waves();
        stream_k.balance(jobs % 2 == 0 ? kCosts : StreamKCosts{1, 1, 5});
        const bool holds =
            plain_is_sound && is_sound(stream_k, jobs, steps) && stream_k.waves() <= whole_waves;
        REQUIRE_MESSAGE(holds, jobs, " jobs of ", steps, " steps on ", clusters, " clusters");
      }
    }
  }
}

TEST_CASE("stream-K comes close to an even share when K is long") {
  for (int jobs = 7 * 66; jobs <= 8 * 66; ++jobs) {
    StreamK stream_k(jobs, 1000, 66);
    stream_k.balance(kCosts);
    REQUIRE_MESSAGE(stream_k.waves() < jobs / 66.0 + 0.18, jobs, " jobs");
  }
}

TEST_CASE("no job is split in a single wave, in full waves, or when K is short") {
  for (StreamK stream_k : {StreamK(50, 64, 66), StreamK(132, 64, 66), StreamK(100, 2, 66)}) {
    stream_k.balance(kCosts);
    CHECK(stream_k.split_jobs() == 0);
  }
}
