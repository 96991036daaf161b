#include "ops/sum.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace aicf::ops {
namespace {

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

}  // namespace

double scattered_roundings(double count) {
  return std::min(count, kDeviations * std::sqrt(count)) + kExtraRoundings;
}

double one_sided_roundings(double count) {
  return std::min(count, kLongestChain) + kExtraRoundings;
}

template <class Factor>
void Sum::add_terms(std::span<const double> a, Factor b) {
  for (size_t begin = 0; begin < a.size(); begin += kChunk) {
    const size_t end = std::min(begin + kChunk, a.size());
    Totals chunk = chunk_totals(begin, end, [&](size_t i) { return a[i] * b(i); });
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

void Sum::add(std::span<const double> terms) {
  add_terms(terms, [](size_t) { return 1.0; });
}

void Sum::add_products(std::span<const double> a, std::span<const double> b) {
  add_terms(a, [b](size_t i) { return b[i]; });
}

double Sum::norm() const { return std::sqrt(squares_ + count_ * DBL_MIN); }  // squares underflow

double Sum::ceiling() const { return std::sqrt(count_) * norm(); }

double Sum::roundings(double count) const {
  const bool one_sided =
      peak_sign_lead_ > kDeviations * std::sqrt(count_) || peak_ > kDeviations * norm();
  return one_sided ? one_sided_roundings(count) : scattered_roundings(count);
}

Expected Sum::within(double error, const Arithmetic& arithmetic) const {
  if (std::isnan(special_total_)) return {value(), 0};
  if (!(ceiling() + error <= arithmetic.largest)) return {value(), kUndetermined};
  return {value(), special() ? 0 : error + count_ * arithmetic.smallest};
}

Expected Sum::expected(const Arithmetic& arithmetic) const {
  return within(arithmetic.roundoff * roundings(count_) * partial_size(), arithmetic);
}

}  // namespace aicf::ops
