// A float64 sum, with the statistics that bound a kernel's error in it. See docs/ops.md.
#pragma once

#include <span>

#include "ops/arithmetic.hpp"

namespace aicf::ops {

/// How many roundings' worth of error `count` additions gather, when their errors fall either way
/// and when they may all fall one way.
double scattered_roundings(double count);
double one_sided_roundings(double count);

class Sum {
 public:
  void add(std::span<const double> terms);
  void add_products(std::span<const double> a, std::span<const double> b);

  [[nodiscard]] double value() const { return finite_total_ + special_total_; }
  [[nodiscard]] double count() const { return count_; }
  /// Whether some term was itself infinite or NaN.
  [[nodiscard]] bool special() const { return special_total_ != 0; }

  /// The root of the sum of the finite terms' squares.
  [[nodiscard]] double norm() const;
  /// The size of the partial sums that a kernel rounds, in whichever order it adds.
  [[nodiscard]] double partial_size() const { return peak_ + norm(); }
  /// No partial sum of the finite terms, in any order, is larger.
  [[nodiscard]] double ceiling() const;
  /// How many roundings of a partial sum make up the error of adding `count` of these terms.
  [[nodiscard]] double roundings(double count) const;

  /// The sum, where a kernel's error in it is at most `error` unless it overflows.
  [[nodiscard]] Expected within(double error, const Arithmetic& arithmetic) const;
  /// The sum, as plain additions in any order give it.
  [[nodiscard]] Expected expected(const Arithmetic& arithmetic) const;

 private:
  template <class Factor>
  void add_terms(std::span<const double> a, Factor b);

  double count_ = 0;
  double finite_total_ = 0;
  double special_total_ = 0;
  double squares_ = 0;
  double peak_ = 0;       // the largest magnitude of the running total
  double sign_lead_ = 0;  // positive terms less negative ones
  double peak_sign_lead_ = 0;
};

}  // namespace aicf::ops
