// The reference of a product with quantised weights, which may be one matrix or one for each
// expert.
#pragma once

#include "ops/gemm/bounds.hpp"

namespace aicf::ops::gemm_quantized {

/// The optional ones are null where absent. A weight has the rank of its scales and zeros.
struct Factors {
  const TensorDesc* a;
  const TensorDesc* weight;
  const TensorDesc* scales;
  const TensorDesc* zeros;
  const TensorDesc* a_scales;
  int64_t group;
  int64_t group_rows;
};

class Product {
 public:
  Product(const Factors& factors, AicfPrecision precision);

  [[nodiscard]] const sdk::Arithmetic& arithmetic() const { return arithmetic_; }

  /// A row of a times a row of an expert's weight, plus the addends.
  sdk::Expected at(int64_t row, int64_t expert, int64_t column, std::span<const double> addends);

 private:
  struct Line {
    std::vector<double> values;  // scaled
    /// What a kernel adds to each weight if it rounds it, it and its scale, or only its scale.
    std::array<std::vector<double>, 3> roundings{};
    double largest_unscaled = 0;
    double largest_scale = 1;
    bool has_infinity = false;
  };

  void read_row(int64_t row, Line& line) const;
  void read_weights(int64_t expert, int64_t row, Line& line) const;
  void scale(Line& line, std::span<const double> scales, AicfDtype rounded_to) const;

  Factors factors_;
  int64_t k_;
  sdk::Arithmetic arithmetic_;
  sdk::LineCache<Line> rows_;
  sdk::LineCache<Line> weights_;
};

}  // namespace aicf::ops::gemm_quantized
