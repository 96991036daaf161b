// For references: a float64 sum, with the statistics that bound a kernel's error in it.
#pragma once

#include <aicf/sdk/arithmetic.hpp>
#include <algorithm>
#include <array>
#include <span>

namespace aicf::sdk {

/// How many roundings' worth of error `count` additions gather, when their errors fall either way
/// and when they may all fall one way.
inline double scattered_roundings(double count);
inline double one_sided_roundings(double count);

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

namespace detail {

/// A random walk of n steps stays within this many times the root of n.
constexpr double kDeviations = 4;
/// A chain of more one-sided f32 additions loses the sum altogether, so kernels must split it.
constexpr double kLongestChain = 1 << 20;
/// For rounding the terms themselves, and for scaling the result.
constexpr double kExtraRoundings = 6;
/// The running total is looked at once in this many terms, so that the loop over them vectorises.
constexpr size_t kChunk = 32;

struct Totals {
  double sum = 0;
  double squares = 0;
  double sign_lead = 0;

  void add(double term) {
    sum += term;
    squares += term * term;
    sign_lead += std::copysign(1.0, term);
  }
};

template <class Term>
Totals chunk_totals(size_t begin, size_t end, Term term) {
  Totals totals;
  if (end - begin < kChunk) {
    for (size_t i = begin; i < end; ++i) totals.add(term(i));
    return totals;
  }
  std::array<double, kChunk> sums, squares, signs;
  for (size_t i = 0; i < kChunk; ++i) {
    sums[i] = term(begin + i);
    squares[i] = sums[i] * sums[i];
    signs[i] = std::copysign(1.0, sums[i]);
  }
  const auto fold = [](std::array<double, kChunk>& values) {
    for (size_t width = kChunk / 2; width > 0; width /= 2) {
      for (size_t i = 0; i < width; ++i) values[i] += values[i + width];
    }
    return values[0];
  };
  return {fold(sums), fold(squares), fold(signs)};
}

}  // namespace detail

inline double scattered_roundings(double count) {
  return std::min(count, detail::kDeviations * std::sqrt(count)) + detail::kExtraRoundings;
}

inline double one_sided_roundings(double count) {
  return std::min(count, detail::kLongestChain) + detail::kExtraRoundings;
}

template <class Factor>
void Sum::add_terms(std::span<const double> a, Factor b) {
  for (size_t begin = 0; begin < a.size(); begin += detail::kChunk) {
    const size_t end = std::min(begin + detail::kChunk, a.size());
    detail::Totals chunk = detail::chunk_totals(begin, end, [&](size_t i) { return a[i] * b(i); });
    if (!std::isfinite(chunk.sum)) {
      chunk = {};
      for (size_t i = begin; i < end; ++i) {
        if (std::isfinite(a[i]) && std::isfinite(b(i))) {
          chunk.add(a[i] * b(i));
        } else {
          special_total_ += a[i] * b(i);
        }
      }
    }
    finite_total_ += chunk.sum;
    squares_ += chunk.squares;
    sign_lead_ += chunk.sign_lead;
    peak_ = std::max(peak_, std::abs(finite_total_));
    peak_sign_lead_ = std::max(peak_sign_lead_, std::abs(sign_lead_));
  }
  count_ += static_cast<double>(a.size());
}

inline void Sum::add(std::span<const double> terms) {
  add_terms(terms, [](size_t) { return 1.0; });
}

inline void Sum::add_products(std::span<const double> a, std::span<const double> b) {
  add_terms(a, [b](size_t i) { return b[i]; });
}

inline double Sum::norm() const {
  return std::sqrt(squares_ + count_ * DBL_MIN);
}  // squares underflow

inline double Sum::ceiling() const { return std::sqrt(count_) * norm(); }

inline double Sum::roundings(double count) const {
  const bool one_sided = peak_sign_lead_ > detail::kDeviations * std::sqrt(count_) ||
                         peak_ > detail::kDeviations * norm();
  return one_sided ? one_sided_roundings(count) : scattered_roundings(count);
}

inline Expected Sum::within(double error, const Arithmetic& arithmetic) const {
  if (std::isnan(special_total_)) return {value(), 0};
  if (!(ceiling() + error <= arithmetic.largest)) return {value(), kUndetermined};
  return {value(), special() ? 0 : error + count_ * arithmetic.smallest};
}

inline Expected Sum::expected(const Arithmetic& arithmetic) const {
  return within(arithmetic.roundoff * roundings(count_) * partial_size(), arithmetic);
}

}  // namespace aicf::sdk
