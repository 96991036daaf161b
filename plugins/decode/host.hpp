// What the references and the CPU's variants share.
#pragma once

#include <aicf/sdk/op.hpp>
#include <vector>

#include "plugin.hpp"

namespace aicf::decode {

inline double read(const Matrix& matrix, int64_t row, int64_t column) {
  return sdk::load_element(matrix.dtype, matrix.data,
                           row * matrix.row_stride + column * matrix.column_stride);
}

inline void write(const Matrix& matrix, int64_t row, int64_t column, double value) {
  sdk::store_element(matrix.dtype, matrix.data,
                     row * matrix.row_stride + column * matrix.column_stride, value);
}

/// `count` elements of a row, from column `first` on.
inline std::vector<double> read(const Matrix& matrix, int64_t row, int64_t first, int64_t count) {
  std::vector<double> values(static_cast<size_t>(count));
  for (double& value : values) value = read(matrix, row, first++);
  return values;
}

/// Keeps what `compute(key)` gave for the last key, since a reference is asked in order.
template <class Compute>
auto remembering(Compute compute) {
  using Result = decltype(compute(int64_t{}));
  return [compute, last = int64_t{-1}, result = Result{}](int64_t key) mutable -> const Result& {
    if (std::exchange(last, key) != key) result = compute(key);
    return result;
  };
}

/// A variant for the CPU that takes every call of its op.
template <class View, void (*Run)(const View&)>
struct OnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }
  void launch(const Call& call) const override { Run(View::of(call)); }
};

}  // namespace aicf::decode
