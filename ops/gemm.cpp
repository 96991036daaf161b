// The contract of gemm.
#include <cstddef>

#include "ops/contract.hpp"
#include "ops/families.hpp"
#include "ops/gemm_reference.hpp"

namespace aicf::ops {
namespace {

using sdk::Call;
using sdk::invalid;
using sdk::shape_of;

constexpr AicfGemmAttr kDefaults = AICF_GEMM_ATTR_INIT;

/// [..., m, n].
Shape product_shape(const TensorDesc& a, const TensorDesc& b) {
  const auto refuse = [&](const char* why) {
    return invalid(operand_text("a", a) + " and " + operand_text("b", b) + ", but " + why);
  };
  const bool both_fp8 = sdk::is_fp8(a.dtype) && sdk::is_fp8(b.dtype);
  if (!both_fp8 && (a.dtype != b.dtype || !sdk::is_float(a.dtype))) {
    throw refuse("they must share one of f64, f32, f16 and bf16, or both be fp8");
  }
  if (a.ndim < 2 || b.ndim < 2) throw refuse("each needs at least two dimensions");
  if (!sdk::lengths_match(a.shape[a.ndim - 1], b.shape[b.ndim - 2])) {
    throw refuse("a must have as many columns as b has rows");
  }
  auto shape = broadcast(shape_of(a).first(a.ndim - 2), shape_of(b).first(b.ndim - 2));
  if (!shape) throw refuse("their batch dimensions do not broadcast");
  shape->push_back(a.shape[a.ndim - 2]);
  shape->push_back(b.shape[b.ndim - 1]);
  return *shape;
}

AicfDtype output_dtype(const TensorDesc& a, AicfDtype asked) {
  if (asked == AICF_DTYPE_NONE) return sdk::is_fp8(a.dtype) ? AICF_BF16 : a.dtype;
  if (sdk::is_float(asked)) return asked;
  throw invalid("out_dtype is " + std::string(sdk::dtype_name(asked)) +
                ", but must be f64, f32, f16 or bf16");
}

void check_addend(const char* name, const TensorDesc* addend, const TensorDesc& a, AicfDtype dtype,
                  const Shape& shape) {
  if (addend == nullptr) return;
  const auto refuse = [&](const std::string& why) {
    return invalid(operand_text(name, *addend) + " and the output is " +
                   std::string(sdk::dtype_name(dtype)) + sdk::shape_text(shape) + ", but " + name +
                   why);
  };
  const bool like_a = addend->dtype == a.dtype && sdk::is_float(a.dtype);
  if (addend->dtype != dtype && addend->dtype != AICF_F32 && !like_a) {
    throw refuse(" must be f32, or have the dtype of the output or of a float a");
  }
  if (!broadcasts_to(shape_of(*addend), shape)) throw refuse(" must broadcast to the output");
}

/// `matrix_shape` is [m, 1] or [1, n], and `length` is that m or n.
void check_scale(const char* name, const TensorDesc* scale, const TensorDesc& a, int64_t length,
                 const Shape& matrix_shape) {
  if (scale == nullptr) return;
  const auto refuse = [&](const std::string& why) {
    return invalid(operand_text(name, *scale) + ", but " + why);
  };
  if (!sdk::is_fp8(a.dtype)) throw refuse("scales are for fp8, and " + operand_text("a", a));
  if (scale->dtype != AICF_F32) throw refuse("must be f32");
  const auto shape = shape_of(*scale);
  const Shape vector_shape{length};
  if (!broadcasts_to(shape, Shape(shape.size(), 1)) &&
      !broadcasts_to(shape, shape.size() == 1 ? vector_shape : matrix_shape)) {
    throw refuse("must have one element, or the shape " + sdk::shape_text(vector_shape) + " or " +
                 sdk::shape_text(matrix_shape));
  }
}

struct Gemm {
  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& a = call.input(AICF_GEMM_A);
    const TensorDesc& b = call.input(AICF_GEMM_B);
    const AicfGemmAttr attr = call.attr(kDefaults);
    require_enum("activation", attr.activation, AICF_ACTIVATION_SILU);
    const Shape shape = product_shape(a, b);
    const AicfDtype dtype = output_dtype(a, attr.out_dtype);

    const int64_t batch = sdk::length_product(std::span(shape).first(shape.size() - 2));
    const int64_t m = a.shape[a.ndim - 2];
    const int64_t n = b.shape[b.ndim - 1];
    const int64_t k = std::max(a.shape[a.ndim - 1], b.shape[b.ndim - 2]);  // the one that is known
    check_addend("c", call.optional_input(AICF_GEMM_C), a, dtype, shape);
    check_addend("bias", call.optional_input(AICF_GEMM_BIAS), a, dtype, shape);
    check_scale("a_scale", call.optional_input(AICF_GEMM_A_SCALE), a, m, {m, 1});
    check_scale("b_scale", call.optional_input(AICF_GEMM_B_SCALE), a, n, {1, n});

    result.set_output(dtype, shape);
    result.set_sizes({batch, m, n, k});
    result.set_flops(2, {batch, m, n, k});
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    gemm_reference(call, query);
  }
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

void add_gemm_op(OpList& ops) {
  ops.push_back(sdk::make_op(
      Gemm{},
      {.name = "gemm",
       .description = "activation(alpha * a @ b + beta * c + bias)",
       .operands = {{"a"},
                    {"b"},
                    {"c", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL | AICF_OPERAND_MAY_ALIAS},
                    {"bias", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL},
                    {"a_scale", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL},
                    {"b_scale", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL},
                    kOut},
       .attrs = {{"alpha", AICF_ATTR_FLOAT, offsetof(AicfGemmAttr, alpha), AICF_ATTR_RUNTIME},
                 {"beta", AICF_ATTR_FLOAT, offsetof(AicfGemmAttr, beta), AICF_ATTR_RUNTIME},
                 {.name = "activation",
                  .type = AICF_ATTR_ENUM,
                  .offset = offsetof(AicfGemmAttr, activation),
                  .enum_names = {"none", "relu", "gelu", "gelu_tanh", "silu"}},
                 {"out_dtype", AICF_ATTR_DTYPE, offsetof(AicfGemmAttr, out_dtype)},
                 {"allow_tf32", AICF_ATTR_BOOL, offsetof(AicfGemmAttr, allow_tf32)}},
       .default_attr = &kDefaults,
       .sizes = {{"batch", AICF_SIZE_BATCH}, {"m", AICF_SIZE_BATCH}, {"n"}, {"k"}},
       .samples = samples()}));
}

}  // namespace aicf::ops
