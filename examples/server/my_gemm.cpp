// A GEMM plugin in two builds, for the server to swap between: dot products that walk down the
// columns of b, and with BY_ROWS, sums of rows that the compiler can vectorise.
#include <aicf/sdk/gemm.hpp>
#include <aicf/sdk/plugin.hpp>
#include <algorithm>

using namespace aicf;

namespace {

float* row(const sdk::Matrix& matrix, int64_t index) {
  return static_cast<float*>(matrix.data) + index * matrix.row_stride;
}

#ifdef BY_ROWS
constexpr const char* kName = "by_rows";

void multiply_row(const sdk::Gemm& gemm, const float* a, float* out) {
  std::fill_n(out, gemm.n, 0.0F);
  for (int64_t k = 0; k < gemm.k; ++k) {
    const float factor = a[k];
    const float* b = row(gemm.b, k);
    for (int64_t j = 0; j < gemm.n; ++j) out[j] += factor * b[j];
  }
}
#else
constexpr const char* kName = "by_columns";

void multiply_row(const sdk::Gemm& gemm, const float* a, float* out) {
  for (int64_t j = 0; j < gemm.n; ++j) {
    float sum = 0;
    for (int64_t k = 0; k < gemm.k; ++k) sum += a[k] * row(gemm.b, k)[j];
    out[j] = sum;
  }
}
#endif

struct MyGemm : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Gemm gemm(call);
    for (const sdk::Matrix& matrix : {gemm.a, gemm.b, gemm.out}) {
      if (matrix.dtype != AICF_F32 || !matrix.row_major() || gemm.batches * gemm.groups != 1) {
        return sdk::unsupported("takes single row-major f32 matrices alone");
      }
    }
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    const sdk::Gemm gemm(call);
    for (int64_t i = 0; i < gemm.m; ++i) multiply_row(gemm, row(gemm.a, i), row(gemm.out, i));
  }
};

void define(sdk::Plugin& plugin) { plugin.add<MyGemm>({.name = kName, .op = "gemm"}); }

}  // namespace

AICF_DEFINE_PLUGIN("my_gemm", "An example of a kernel that is swapped while it serves", define)
