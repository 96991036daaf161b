// GEMM through OpenBLAS: the CPU baseline. The output starts as beta * c + bias, the library adds
// the product to it, and a last pass applies the activation.
#include <cblas.h>

#include <aicf/sdk.hpp>
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/gemm.hpp>
#include <limits>
#include <optional>

#include "library_use.hpp"

namespace aicf::blas {
namespace {

using sdk::Matrix;

constexpr int64_t kLargestIndex = std::numeric_limits<blasint>::max();

/// A matrix as a row-major BLAS call describes it.
struct BlasMatrix {
  CBLAS_TRANSPOSE transpose;
  blasint leading;
};

std::optional<blasint> leading_dimension(const Matrix& matrix) {
  const int64_t row_length = std::max<int64_t>(matrix.columns, 1);
  if (matrix.rows == 0 || matrix.columns == 0) return 1;  // never read
  const int64_t leading = matrix.rows == 1 ? row_length : matrix.row_stride;
  if (!matrix.row_major() || leading < row_length || leading > kLargestIndex) return std::nullopt;
  return static_cast<blasint>(leading);
}

std::optional<BlasMatrix> layout_of(const Matrix& matrix) {
  if (const auto leading = leading_dimension(matrix)) return BlasMatrix{CblasNoTrans, *leading};
  if (const auto leading = leading_dimension(matrix.transposed()))
    return BlasMatrix{CblasTrans, *leading};
  return std::nullopt;
}

/// The problem with a row-major output, if it can have one.
sdk::Gemm oriented(const sdk::Call& call, int64_t group) {
  sdk::Gemm gemm(call, group);
  if (!leading_dimension(gemm.out)) gemm.transpose();
  return gemm;
}

template <class T>
T* row_of(const Matrix& matrix, int64_t batch, int64_t row) {
  return static_cast<T*>(matrix.data) + batch * matrix.batch_stride + row * matrix.row_stride;
}

template <class T>
void start_from_addends(const sdk::Gemm& gemm, int64_t batch) {
  const auto beta = static_cast<T>(gemm.attr.beta);
  for (int64_t row = 0; row < gemm.m; ++row) {
    T* out = row_of<T>(gemm.out, batch, row);
    const T* c = gemm.reads_c() ? row_of<T>(gemm.c, batch, row) : nullptr;
    const T* bias = gemm.bias.present() ? row_of<T>(gemm.bias, batch, row) : nullptr;
    for (int64_t column = 0; column < gemm.n; ++column) {
      out[column] = (c != nullptr ? beta * c[column * gemm.c.column_stride] : 0) +
                    (bias != nullptr ? bias[column * gemm.bias.column_stride] : 0);
    }
  }
}

/// For a thread that still calls while the process exits. It may be one that `exit` will join.
template <class T>
void add_product_plainly(const sdk::Gemm& gemm, int64_t batch) {
  for (int64_t row = 0; row < gemm.m; ++row) {
    T* out = row_of<T>(gemm.out, batch, row);
    for (int64_t k = 0; k < gemm.k; ++k) {
      const T a =
          static_cast<T>(gemm.attr.alpha) * row_of<T>(gemm.a, batch, row)[k * gemm.a.column_stride];
      const T* b = row_of<T>(gemm.b, batch, k);
      for (int64_t column = 0; column < gemm.n; ++column) {
        out[column] += a * b[column * gemm.b.column_stride];
      }
    }
  }
}

template <class T, class Routine>
void multiply(const sdk::Gemm& gemm, int64_t batch, Routine routine) {
  const LibraryUse library;
  const bool accumulate = gemm.reads_c() || gemm.bias.present() || gemm.k == 0 || !library;
  if (accumulate) start_from_addends<T>(gemm, batch);
  if (!library) {
    add_product_plainly<T>(gemm, batch);
  } else if (gemm.k != 0) {
    const BlasMatrix a = *layout_of(gemm.a);
    const BlasMatrix b = *layout_of(gemm.b);
    routine(CblasRowMajor, a.transpose, b.transpose, static_cast<blasint>(gemm.m),
            static_cast<blasint>(gemm.n), static_cast<blasint>(gemm.k),
            static_cast<T>(gemm.attr.alpha), row_of<T>(gemm.a, batch, 0), a.leading,
            row_of<T>(gemm.b, batch, 0), b.leading, T(accumulate ? 1 : 0),
            row_of<T>(gemm.out, batch, 0), *leading_dimension(gemm.out));
  }
  if (gemm.attr.activation == AICF_ACTIVATION_NONE) return;
  for (int64_t row = 0; row < gemm.m; ++row) {
    for (T& value : std::span(row_of<T>(gemm.out, batch, row), static_cast<size_t>(gemm.n))) {
      value = sdk::activate(gemm.attr.activation, value);
    }
  }
}

struct Gemm : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Gemm gemm = oriented(call, 0);
    const AicfDtype dtype = gemm.out.dtype;
    if (dtype != AICF_F32 && dtype != AICF_F64) return sdk::unsupported("needs f32 or f64");
    for (const Matrix& operand : {gemm.a, gemm.c, gemm.bias}) {
      if (operand.present() && operand.dtype != dtype) {
        return sdk::unsupported("needs every operand in the output's dtype, f32 or f64");
      }
    }
    if (std::max({gemm.m, gemm.n, gemm.k}) > kLargestIndex) {
      return sdk::unsupported("a length is too large for the library's integers");
    }
    if (!layout_of(gemm.a) || !layout_of(gemm.b) || !leading_dimension(gemm.out)) {
      return sdk::unsupported("needs row-major or column-major matrices with positive strides");
    }
    return AICF_PRIORITY_TUNED;
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm = oriented(call, group);
      groups = gemm.groups;
      for (int64_t batch = 0; batch < gemm.batches; ++batch) {
        if (gemm.out.dtype == AICF_F32) {
          multiply<float>(gemm, batch, cblas_sgemm);
        } else {
          multiply<double>(gemm, batch, cblas_dgemm);
        }
      }
    }
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<Gemm>({.name = "gemm",
                    .op = "gemm",
                    .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_IN_PLACE,
                    .understands = sdk::kGemmFeatures,
                    .fingerprint = std::string(openblas_get_config()) +
                                   " threads=" + std::to_string(openblas_get_num_threads())});
}

}  // namespace
}  // namespace aicf::blas

AICF_DEFINE_PLUGIN("blas", "GEMM through OpenBLAS", aicf::blas::define)
