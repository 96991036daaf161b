// The contract of gemm.

#include <aicf/builtin_ops.h>

#include "ops/builtin.hpp"
#include "ops/gemm/reference.hpp"

namespace aicf::ops::gemm {
namespace {

using sdk::Call;

constexpr const char* kSignature = R"(
  a: A[#..., m, k], b: B[#..., k, n], c?: C[..., m, n] broadcast alias,
  bias?: D[..., m, n] broadcast, a_scale?: f32[?], b_scale?: f32[?],
  alpha: float = 1 runtime, beta: float = 1 runtime,
  activation: none|relu|gelu|gelu_tanh|silu = none at=4, out_dtype: dtype = none,
  allow_tf32: bool = false
  -> out: O[..., m, n];
  A: float|fp8; B: float|fp8; out_dtype: float;
  narrow = A == f8e4m3 || A == f8e5m2;
  O = out_dtype ? out_dtype : narrow ? bf16 : A;
  narrow ? B == f8e4m3 || B == f8e5m2 : A == B else "they must share one float dtype, or both be fp8";
  !c || C == O || C == A || C == f32 else "c must be f32, or have the dtype of a or the output";
  !bias || D == O || D == A || D == f32 else "bias must be f32, or have the dtype of a or the output";
  narrow || !(a_scale || b_scale) else "scales are for fp8";
  batch = count(...); sizes(batch, m, n, k); varying(batch, m); flops = 2 * batch * m * n * k)";

/// `matrix_shape` is [m, 1] or [1, n], and `length` is that m or n.
void check_scale(const char* name, const TensorDesc* scale, int64_t length,
                 const sdk::Shape& matrix_shape) {
  if (scale == nullptr) return;
  const auto shape = sdk::shape_of(*scale);
  const sdk::Shape vector_shape{length};
  if (sdk::broadcasts_to(shape, sdk::Shape(shape.size(), 1)) ||
      sdk::broadcasts_to(shape, shape.size() == 1 ? vector_shape : matrix_shape)) {
    return;
  }
  base::reject(name, " is ", sdk::tensor_text(*scale), ", but must have one element, or the shape ",
               sdk::shape_text(vector_shape), " or ", sdk::shape_text(matrix_shape));
}

struct Gemm {
  void infer(const Call& call, sdk::Inference& /*result*/) const {
    const int64_t m = sdk::broadcast_length(call.input(AICF_GEMM_A), 2);
    const int64_t n = sdk::broadcast_length(call.input(AICF_GEMM_B), 1);
    check_scale("a_scale", call.optional_input(AICF_GEMM_A_SCALE), m, {m, 1});
    check_scale("b_scale", call.optional_input(AICF_GEMM_B_SCALE), n, {1, n});
  }

  void reference(const Call& call, const sdk::Reference& query) const { answer(call, query); }
};

std::vector<const char*> samples() {
  return {
      // Each dtype and layout.
      "f32:64x48 f32:48x80",
      "bf16:128x192 bf16:256x192.T",
      "f16:128x64 f16:64x136",
      "bf16:72x128.T bf16:72x64",
      "f16:96x64.T f16:40x96.T",
      "f64:33x46 f64:46x17",
      // One row, one column, a long k, and rows that no vector load suits.
      "bf16:1x512 bf16:384x512.T",
      "f32:70x96 f32:96x1",
      "f16:16x4104 f16:24x4104.T",
      "bf16:37x46 bf16:46x51",
      // Batches, and each way to broadcast them.
      "bf16:3x64x32 bf16:3x32x48",
      "f16:4x24x64 f16:56x64.T bias=f16:56",
      "f32:24x40 f32:5x40x16",
      "f32:2x1x9x16 f32:3x16x12 c=f32:3x1x12",
      // The epilogue.
      "f32:48x64 f32:64x56 c=f32:48x56 alpha=0.5 beta=-2",
      "bf16:64x64 bf16:72x64.T c=bf16:64x72",
      "f16:40x32 f16:32x48 c=f16:40x48 beta=0",
      "f64:20x30 f64:24x30.T c=f64:20x1 bias=f64:24 alpha=-1.5 activation=silu",
      "f32:40x72 f32:64x72.T bias=f32:64 activation=gelu",
      "bf16:96x64 bf16:128x64.T bias=bf16:128 activation=gelu_tanh alpha=0.125",
      "f16:64x96 f16:96x40 bias=f32:64x1 activation=relu",
      "bf16:64x128 bf16:48x128.T out_dtype=f32",
      "f16:32x64 f16:64x40 c=f32:32x40 bias=f16:40 out_dtype=f32 beta=0.25",
      // Narrow factors.
      "f32:128x96 f32:64x96.T allow_tf32=true",
      "f8e4m3:64x256 f8e4m3:96x256.T",
      "f8e4m3:48x128 f8e4m3:64x128.T a_scale=f32:1 b_scale=f32:1 bias=bf16:64",
      "f8e5m2:48x160 f8e4m3:80x160.T a_scale=f32:48x1 b_scale=f32:1x80 out_dtype=f16",
      "f8e4m3:32x64 f8e5m2:48x64.T a_scale=f32:32 b_scale=f32:48 out_dtype=f32",
  };
}

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(Gemm{}, {.name = "gemm",
                                      .description = "activation(alpha * a @ b + beta * c + bias)",
                                      .signature = kSignature,
                                      .samples = samples()}));
}

}  // namespace aicf::ops::gemm
