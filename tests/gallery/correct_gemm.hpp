// The f32 GEMM for the CPU from which gemm_faults.cpp derives its broken ones.
#pragma once

#include <aicf/sdk.hpp>
#include <aicf/sdk/gemm.hpp>

namespace aicf::gallery {

inline float& at(const sdk::Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  return static_cast<float*>(matrix.data)[batch * matrix.batch_stride + row * matrix.row_stride +
                                          column * matrix.column_stride];
}

/// Packs each column of b into the workspace, and multiplies every row of a with it. Each step is a
/// function that a fault overrides.
class Correct : public sdk::Variant {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Gemm gemm(call);
    if (gemm.a.dtype != AICF_F32 || gemm.groups != 1) return sdk::unsupported("needs plain f32");
    return AICF_PRIORITY_FALLBACK;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return sdk::Gemm(call).k * sizeof(float);
  }

  void launch(const sdk::Call& call) const override { multiply(sdk::Gemm(call), call.workspace()); }

 protected:
  void multiply(const sdk::Gemm& gemm, void* workspace) const {
    auto* packed = static_cast<float*>(workspace);
    for (int64_t batch = 0; batch < gemm.batches; ++batch) {
      for (int64_t column = 0; column < gemm.n; ++column) {
        pack(&at(gemm.b, batch, 0, column), gemm, packed);
        for (int64_t row = 0; row < gemm.m; ++row) {
          float value =
              static_cast<float>(gemm.attr.alpha) * dot(&at(gemm.a, batch, row, 0), packed, gemm);
          if (reads_c(gemm)) {
            value += static_cast<float>(gemm.attr.beta) * at(gemm.c, batch, row, column);
          }
          store(at(gemm.out, batch, row, column), value, row, column);
        }
      }
    }
  }

  virtual void pack(const float* column, const sdk::Gemm& gemm, float* packed) const {
    for (int64_t i = 0; i < gemm.k; ++i) packed[i] = column[i * gemm.b.row_stride];
  }
  virtual float dot(const float* row, const float* packed, const sdk::Gemm& gemm) const {
    return sum_of(gemm.k, [&](int64_t i) { return row[i * gemm.a.column_stride] * packed[i]; });
  }
  [[nodiscard]] virtual bool reads_c(const sdk::Gemm& gemm) const { return gemm.reads_c(); }
  virtual void store(float& out, float value, int64_t /*row*/, int64_t /*column*/) const {
    out = value;
  }

  template <class Term>
  static float sum_of(int64_t count, Term term) {
    float sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += term(i);
    return sum;
  }

  /// As right as `dot`, with other bits.
  static float dot_backwards(const float* row, const float* packed, const sdk::Gemm& gemm) {
    return sum_of(gemm.k, [&](int64_t step) {
      const int64_t i = gemm.k - 1 - step;
      return row[i * gemm.a.column_stride] * packed[i];
    });
  }
};

}  // namespace aicf::gallery
