// Seeded random numbers that are the same on every platform, which <random>'s distributions are
// not.
#pragma once

#include <cstdint>
#include <iterator>
#include <ranges>

namespace aicf::base {

/// The SplitMix64 generator. `stream` picks one of many independent sequences for a seed.
class Random {
 public:
  explicit Random(uint64_t seed, uint64_t stream = 0) : state_(mix(mix(seed) + stream)) {}

  uint64_t next() { return mix(state_ += 0x9E3779B97F4A7C15); }
  /// In [0, 1).
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  /// In [0, count), for a positive count.
  template <class Integer>
  Integer below(Integer count) {
    return static_cast<Integer>(next() % static_cast<uint64_t>(count));
  }
  /// In [low, high].
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int count) { return below(count) == 0; }
  template <std::ranges::borrowed_range Range>
  auto& pick(Range&& range) {
    return range[below(std::size(range))];
  }

 private:
  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

}  // namespace aicf::base
