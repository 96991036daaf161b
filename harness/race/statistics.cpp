#include "harness/race/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace aicf::harness {
namespace {

double interquartile_range(const std::vector<double>& values) {
  return quantile(values, 0.75) - quantile(values, 0.25);
}

}  // namespace

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], position - static_cast<double>(below));
}

double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

double spread(const std::vector<double>& values) {
  return interquartile_range(values) / median(values);
}

double median_error(const std::vector<double>& values) {
  // For a normal sample, the range is 1.349 sigma and the median's error is 1.253 sigma / sqrt(n).
  return 1.253 / 1.349 * interquartile_range(values) / std::sqrt(values.size());
}

std::vector<double> paired_ratios(std::span<const double> times,
                                  std::span<const double> reference) {
  std::vector<double> ratios(std::min(times.size(), reference.size()));
  for (size_t round = 0; round < ratios.size(); ++round) {
    ratios[round] = times[round] / reference[round];
  }
  return ratios;
}

double geometric_mean(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace aicf::harness
