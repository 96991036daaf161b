// Statistics of a row, which is read a strip at a time. The strips' results are merged in double.
#pragma once

#include <cmath>

#include "strip.hpp"

namespace aicf::cpu {

/// The larger one, or NaN if either is.
inline double larger(double a, double b) { return b > a || std::isnan(b) ? b : a; }

template <class T>
class Row {
 public:
  Row(const Strips<T>& strips, Line line, int64_t length)
      : strips_(strips), line_(line), length_(length) {}

  [[nodiscard]] int64_t length() const { return length_; }

  /// Calls `body(first, values, count)` for each strip. A row of one strip is converted only once.
  template <class Body>
  void read(const Body& body) {
    for_each_strip(length_, [&](int64_t first, int64_t count) {
      if (values_ == nullptr || count != length_) {
        values_ = strips_.read(line_.from(first), count, buffer_.values);
      }
      body(first, values_, count);
    });
  }

  /// The sum of `of_strip(values, count)` over the strips.
  template <class Function>
  double total(const Function& of_strip) {
    double result = 0;
    read([&](int64_t, const T* values, int64_t count) { result += of_strip(values, count); });
    return result;
  }

  double sum(T center = 0) {
    return total(
        [&](const T* values, int64_t count) { return strips_.sum(values, center, count); });
  }

  /// The largest of sign * x.
  double extreme(T sign) {
    double result = -HUGE_VAL;
    read([&](int64_t, const T* values, int64_t count) {
      result = larger(result, strips_.extreme(values, sign, count));
    });
    return result;
  }

 private:
  StripBuffer<T> buffer_;
  const Strips<T>& strips_;
  Line line_;
  int64_t length_;
  const T* values_ = nullptr;
};

}  // namespace aicf::cpu
