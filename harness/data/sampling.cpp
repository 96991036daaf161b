#include "harness/data/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <aicf/base/random.hpp>

namespace aicf::harness {
namespace {

int64_t border_coordinate(int64_t length, base::Random& random) {
  const int64_t tile = int64_t{8} << random.below(6);
  const int64_t last_tile = (length - 1) / tile;
  const int64_t side = random.below(2);
  switch (random.below(5)) {
    case 0: return 0;
    case 1: return length - 1;
    case 2: return std::max<int64_t>(0, last_tile * tile - side);
    case 3: return std::max<int64_t>(0, random.between(0, last_tile) * tile - side);
    default: return random.below(length);
  }
}

/// Rows are stratified, and columns follow the golden ratio, which leaves no large gaps.
void add_spread(std::vector<int64_t>& positions, int64_t rows, int64_t columns, int64_t count,
                base::Random& random) {
  const auto scaled = [](double fraction, int64_t length) {
    return std::min(length - 1, static_cast<int64_t>(fraction * static_cast<double>(length)));
  };
  double across = random.fraction();
  for (int64_t step = 0; step < count; ++step) {
    const double down = (static_cast<double>(step) + random.fraction()) / count;
    across = std::fmod(across + std::numbers::phi, 1.0);
    positions.push_back(scaled(down, rows) * columns + scaled(across, columns));
  }
}

}  // namespace

std::vector<int64_t> sample_positions(std::span<const int64_t> shape, int64_t count,
                                      uint64_t seed) {
  if (std::ranges::count(shape, 0) != 0) return {};
  const int64_t total = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  if (total <= count) {
    std::vector<int64_t> all(total);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  base::Random random(seed);
  const int64_t columns = shape.back();
  std::vector<int64_t> positions{0, columns - 1, total - columns, total - 1};
  while (std::ssize(positions) < count / 4) {
    int64_t position = 0;
    for (const int64_t length : shape) {
      position = position * length + border_coordinate(length, random);
    }
    positions.push_back(position);
  }
  add_spread(positions, total / columns, columns, count - count / 4, random);
  std::ranges::sort(positions);
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  return positions;
}

}  // namespace aicf::harness
