#include "measure.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <new>
#include <numeric>
#include <random>

namespace {

thread_local int64_t allocations = 0;
thread_local int64_t allocated_bytes = 0;

}  // namespace

void* operator new(size_t size) {
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  ++allocations;
  allocated_bytes += static_cast<int64_t>(malloc_usable_size(memory));
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  allocated_bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}

void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

namespace aicf::bench {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Samples {
  std::vector<double> nanoseconds;
  int64_t allocations = 0;
};

void time_stretch(const Contender& contender, const Rounds& rounds, Samples& samples) {
  const int64_t allocations_before = allocations;
  const auto start = std::chrono::steady_clock::now();
  contender.run(rounds.repeats);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  samples.allocations += allocations - allocations_before;
  samples.nanoseconds.push_back(time.count() / rounds.repeats);
  if (rounds.settle) rounds.settle();
}

}  // namespace

int64_t live_bytes() { return allocated_bytes; }

void forget_freed_memory() { malloc_trim(0); }

void compare(const std::string& title, const std::vector<Contender>& contenders,
             const Rounds& rounds) {
  Samples warm_up;
  for (const Contender& contender : contenders) time_stretch(contender, rounds, warm_up);

  std::vector<Samples> samples(contenders.size());
  std::vector<size_t> order(contenders.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());
  for (int round = 0; round < rounds.count; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t i : order) time_stretch(contenders[i], rounds, samples[i]);
  }

  fmt::print("\n{:<52}{:>14}{:>9}{:>13}\n", title, "ns", "ratio", "allocations");
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::vector<double> ratios = samples[i].nanoseconds;
    std::ranges::transform(ratios, samples[0].nanoseconds, ratios.begin(), std::divides<>());
    fmt::print("  {:<50}{:>14.1f}{:>9.3f}{:>13.2f}\n", contenders[i].name,
               median(samples[i].nanoseconds), median(ratios),
               static_cast<double>(samples[i].allocations) / rounds.count / rounds.repeats);
  }
}

}  // namespace aicf::bench
