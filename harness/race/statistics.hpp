// Robust statistics of timings, which have a long tail and drift as a chip warms up.
#pragma once

#include <span>
#include <vector>

namespace aicf::harness {

/// The value that `fraction` of a non-empty sample lies below, interpolated.
double quantile(std::vector<double> values, double fraction);

double median(std::vector<double> values);

/// The interquartile range as a share of the median.
double spread(const std::vector<double>& values);

/// The standard error of the median, estimated from the interquartile range.
double median_error(const std::vector<double>& values);

/// times[i] / reference[i], for the rounds that both took part in. Drift cancels in each ratio.
std::vector<double> paired_ratios(std::span<const double> times, std::span<const double> reference);

double geometric_mean(std::span<const double> values);

}  // namespace aicf::harness
