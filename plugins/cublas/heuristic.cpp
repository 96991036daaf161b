#include <array>
#include <utility>

#include "variants.hpp"

namespace aicf::cublas {
namespace {

bool is_vector(const sdk::Matrix& scale) { return scale.row_stride + scale.column_stride != 0; }

std::string scale_obstacle(const sdk::Gemm& gemm) {
  if (std::min(gemm.a_scale.alignment, gemm.b_scale.alignment) < 16) {
    return "needs scales aligned to 16 bytes";
  }
  if (!is_vector(gemm.a_scale) && !is_vector(gemm.b_scale)) return "";
  const bool dense = gemm.a_scale.row_stride == 1 && gemm.b_scale.column_stride == 1;
  if (CUBLAS_VERSION < 120900) return "needs cuBLAS 12.9 for scales by row and column";
  if (!dense) return "needs both scales per tensor, or both dense vectors";
  return "";
}

/// Whether cuBLASLt may round the product to 16 bits before the epilogue. It runs that as a second
/// kernel on unaligned rows, and with a beta of 1 it may add in place in the output's dtype.
bool may_round_twice(const sdk::Gemm& gemm, bool in_place) {
  const auto aligned = [](const sdk::Matrix& matrix) {
    const CublasMatrix layout(matrix);
    const int64_t lengths = layout.rows | layout.leading_dimension | matrix.batch_stride;
    return matrix.alignment >= 16 && lengths * sdk::dtype_size(matrix.dtype) % 16 == 0;
  };
  const bool fused = gemm.bias.present() || gemm.attr.activation != AICF_ACTIVATION_NONE;
  return sdk::is_half(gemm.out.dtype) &&
         ((in_place && gemm.attr.beta == 1) ||
          (fused && !(aligned(gemm.a) && aligned(gemm.b) && aligned(gemm.out))));
}

std::string epilogue_obstacle(const sdk::Gemm& gemm) {
  const sdk::Matrix& c = gemm.c;
  if (c.present() && (c.dtype != gemm.out.dtype || c.row_stride != gemm.out.row_stride ||
                      !c.row_major() || c.batch_stride != gemm.out.batch_stride)) {
    return "needs c in the output's dtype and layout";
  }
  const sdk::Matrix& bias = gemm.bias;
  if (bias.present() && (bias.dtype != gemm.out.dtype || !bias.rows_aligned_to(16) ||
                         bias.row_stride != 0 || bias.batch_stride != 0)) {
    return "needs a bias that is one aligned row in the output's dtype";
  }
  if (gemm.attr.activation == AICF_ACTIVATION_GELU_TANH && !sdk::is_half(gemm.out.dtype)) {
    return "its GELU is only as accurate as a 16-bit output";
  }
  return scale_obstacle(gemm);
}

cublasLtEpilogue_t epilogue_of(const sdk::Gemm& gemm) {
  const bool bias = gemm.bias.present();
  if (gemm.attr.activation == AICF_ACTIVATION_GELU_TANH) {
    return bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// The largest power of two that divides the address of every batch.
uint32_t alignment_of(const sdk::Matrix& matrix) {
  uint32_t alignment = matrix.alignment;
  while (matrix.batch_stride * sdk::dtype_size(matrix.dtype) % alignment != 0) alignment /= 2;
  return alignment;
}

template <class Value>
void set(cublasLtMatmulDescOpaque_t& matmul, cublasLtMatmulDescAttributes_t name, Value value) {
  check(cublasLtMatmulDescSetAttribute(&matmul, name, static_cast<const void*>(&value),
                                       sizeof(Value)),
        "cublasLtMatmulDescSetAttribute");
}

template <class Value>
void set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name, Value value) {
  check(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof value),
        "cublasLtMatrixLayoutSetAttribute");
}

template <class Value>
void set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t name,
         Value value) {
  check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value),
        "cublasLtMatmulPreferenceSetAttribute");
}

cublasLtMatrixLayoutOpaque_t describe(const sdk::Matrix& matrix) {
  const CublasMatrix layout(matrix);
  cublasLtMatrixLayoutOpaque_t result{};
  check(cublasLtMatrixLayoutInit(&result, layout.type, layout.rows, layout.columns,
                                 layout.leading_dimension),
        "cublasLtMatrixLayoutInit");
  set(result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matrix.batches));
  set(result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  return result;
}

/// cuBLASLt's descriptors of one call. They are plain values, so making them allocates nothing.
struct Descriptors {
  explicit Descriptors(const sdk::Gemm& gemm)
      : a(describe(gemm.a)), b(describe(gemm.b)), out(describe(gemm.out)) {
    const cudaDataType scalar_type = gemm.a.dtype == AICF_F64 ? CUDA_R_64F : CUDA_R_32F;
    check(cublasLtMatmulDescInit(&matmul, compute_type(gemm), scalar_type),
          "cublasLtMatmulDescInit");
    set(matmul, CUBLASLT_MATMUL_DESC_TRANSA, CublasMatrix(gemm.b).operation);
    set(matmul, CUBLASLT_MATMUL_DESC_TRANSB, CublasMatrix(gemm.a).operation);
    set(matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm));
    if (gemm.bias.present()) {
      set(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, gemm.bias.data);
      set(matmul, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CublasMatrix(gemm.bias).type);
    }
    if (gemm.b_scale.present())
      set(matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, gemm.b_scale.data);
    if (gemm.a_scale.present())
      set(matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, gemm.a_scale.data);
#if CUBLAS_VERSION >= 120900
    if (is_vector(gemm.a_scale)) {
      set(matmul, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      set(matmul, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    }
#endif
  }

  cublasLtMatrixLayoutOpaque_t a, b, out;
  cublasLtMatmulDescOpaque_t matmul{};
};

cublasLtMatmulPreferenceOpaque_t preference_for(const sdk::Gemm& gemm) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  if (sdk::is_half(gemm.out.dtype)) {  // the other schemes add the parts of a split K in 16 bits
    set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  const uint32_t out_alignment = std::min(alignment_of(gemm.out), alignment_of(gemm.c));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm.b));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm.a));
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, out_alignment);
  set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, out_alignment);
  return preference;
}

/// The heuristic looks at the bias and scale pointers, but only at their alignment, and `prepare`
/// has no real ones.
sdk::Gemm with_stand_in_pointers(sdk::Gemm gemm) {
  for (sdk::Matrix* matrix : {&gemm.bias, &gemm.a_scale, &gemm.b_scale}) {
    matrix->data = reinterpret_cast<void*>(uintptr_t{matrix->alignment});
  }
  return gemm;
}

struct Suggestion : sdk::Prepared {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulHeuristicResult_t result{};
};

class Heuristic : public sdk::Variant {
 public:
  explicit Heuristic(int rank) : rank_(rank) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Gemm gemm = normalised(call);
    if (auto obstacle = layout_obstacle(gemm); !obstacle.empty()) return sdk::unsupported(obstacle);
    if (auto obstacle = epilogue_obstacle(gemm); !obstacle.empty())
      return sdk::unsupported(obstacle);
    if (may_round_twice(gemm, call.in_place())) return sdk::unsupported("it would round twice");
    if (sdk::is_fp8(gemm.a.dtype) && call.device().compute_capability < 89) {
      return sdk::unsupported("fp8 needs sm_89");
    }
    return AICF_PRIORITY_TUNED + kHeuristicRanks - 1 - rank_;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    require_room_for_clusters(call);
    const sdk::Gemm gemm = with_stand_in_pointers(normalised(call));
    Descriptors described(gemm);
    auto preference = preference_for(gemm);
    auto suggestion = std::make_unique<Suggestion>();
    suggestion->handle = Handle::current().lt();

    std::array<cublasLtMatmulHeuristicResult_t, kHeuristicRanks> results{};
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        suggestion->handle, &described.matmul, &described.b, &described.a, &described.out,
        &described.out, &preference, kHeuristicRanks, results.data(), &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_INVALID_VALUE) {
      check(status, "cublasLtMatmulAlgoGetHeuristic");
    }
    if (count <= rank_) {
      throw sdk::Error(AICF_NOT_IMPLEMENTED,
                       "cuBLASLt suggests " + std::to_string(count) + " kernels for this problem");
    }
    suggestion->result = results[rank_];
    return suggestion;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return call.prepared<Suggestion>().result.workspaceSize;
  }

  void launch(const sdk::Call& call) const override {
    const auto& suggestion = call.prepared<Suggestion>();
    const sdk::Gemm gemm = normalised(call);
    Descriptors described(gemm);
    const Scalar alpha(gemm, gemm.attr.alpha);
    const Scalar beta(gemm, gemm.reads_c() ? gemm.attr.beta : 0);
    check(cublasLtMatmul(suggestion.handle, &described.matmul, alpha.get(), gemm.b.data,
                         &described.b, gemm.a.data, &described.a, beta.get(),
                         gemm.reads_c() ? gemm.c.data : gemm.out.data, &described.out,
                         gemm.out.data, &described.out, &suggestion.result.algo, call.workspace(),
                         suggestion.result.workspaceSize, sdk::cuda_stream(call)),
          "cublasLtMatmul");
  }

 private:
  int rank_;
};

}  // namespace

void add_heuristic(sdk::Plugin& plugin, sdk::VariantInfo info, int rank) {
  info.name = "lt_" + std::to_string(rank);
  info.flags |= AICF_VARIANT_IN_PLACE;
  // Its fused ReLU turns NaN into 0, so that is left out.
  info.understands = "c bias a_scale b_scale alpha beta out_dtype allow_tf32 activation=gelu_tanh";
  plugin.add<Heuristic>(std::move(info), rank);
}

}  // namespace aicf::cublas
