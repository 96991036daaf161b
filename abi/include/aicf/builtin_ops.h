/* The operands and attribute structs of the built-in ops, all at version 1. They are part of the
 * ABI, and grow by its rules. Each op has one output, named `out`.
 *
 * Values follow PyTorch, NaN and infinities included, and shapes broadcast as in NumPy. Dtypes
 * narrower than f32 compute in f32 and round once, to nearest even. "Float" below means f64, f32,
 * f16 or bf16.
 *
 *   add, sub, mul   a, b      one float dtype; they broadcast, and either may alias the output
 *   relu, silu      x         float; it may alias the output
 */
#ifndef AICF_BUILTIN_OPS_H
#define AICF_BUILTIN_OPS_H

#include <math.h>

#include "abi.h"

/* gemm: out = activation(alpha * (a_scale * a) @ (b_scale * b) + beta * c + bias)
 *
 *   a, b      [..., m, k] and [..., k, n], whose leading dimensions broadcast. Both have one float
 *             dtype, or each is an fp8.
 *   c, bias   Optional. Each broadcasts to the output, and has the dtype of the output, of a float
 *             `a`, or f32. c may alias the output, and is not read when beta is 0.
 *   a_scale,  Optional, f32, for fp8 only. One element, or one for each row of a ([m] or [m, 1])
 *   b_scale   and for each column of b ([n] or [1, n]).
 *   out       [..., m, n] in out_dtype, a float. By default that is a's, and bf16 for fp8.
 *
 * Its sizes are batch, m, n and k. alpha and beta are run-time attributes. */
enum {
  AICF_GEMM_A = 0,
  AICF_GEMM_B = 1,
  AICF_GEMM_C = 2,
  AICF_GEMM_BIAS = 3,
  AICF_GEMM_A_SCALE = 4,
  AICF_GEMM_B_SCALE = 5
};

typedef int32_t AicfActivation;
enum {
  AICF_ACTIVATION_NONE = 0,
  AICF_ACTIVATION_RELU = 1,
  AICF_ACTIVATION_GELU = 2,
  AICF_ACTIVATION_GELU_TANH = 3,
  AICF_ACTIVATION_SILU = 4
};

typedef struct AicfGemmAttr {
  uint32_t struct_size;
  AicfActivation activation;
  double alpha;
  double beta;
  AicfDtype out_dtype;
  int32_t allow_tf32; /* f32 factors may be rounded to tf32 */
} AicfGemmAttr;
#define AICF_GEMM_ATTR_INIT \
  {AICF_SIZE_THROUGH(AicfGemmAttr, allow_tf32), AICF_ACTIVATION_NONE, 1.0, 1.0, AICF_DTYPE_NONE, 0}

/* gelu: x, a float, which may alias the output. */
enum { AICF_APPROXIMATE_NONE = 0, AICF_APPROXIMATE_TANH = 1 };

typedef struct AicfGeluAttr {
  uint32_t struct_size;
  int32_t approximate;
} AicfGeluAttr;
#define AICF_GELU_ATTR_INIT {AICF_SIZE_THROUGH(AicfGeluAttr, approximate), AICF_APPROXIMATE_NONE}

/* cast: x, a float or an fp8, to `dtype`, another or by default its own. It also copies into
 * another layout. A value too large for the dtype becomes an infinity, or NaN in f8e4m3, which has
 * none. */
typedef struct AicfCastAttr {
  uint32_t struct_size;
  AicfDtype dtype;
} AicfCastAttr;
#define AICF_CAST_ATTR_INIT {AICF_SIZE_THROUGH(AicfCastAttr, dtype), AICF_DTYPE_NONE}

/* reduce: x, a float, over one axis, or over all when `axis` is AICF_ABSENT. A negative axis counts
 * from the end. Over no elements the sum is 0, the mean is NaN, and max and min are invalid. */
enum { AICF_REDUCE_SUM = 0, AICF_REDUCE_MEAN = 1, AICF_REDUCE_MAX = 2, AICF_REDUCE_MIN = 3 };

typedef struct AicfReduceAttr {
  uint32_t struct_size;
  int32_t kind;
  int64_t axis;
  int32_t keepdim;
} AicfReduceAttr;
#define AICF_REDUCE_ATTR_INIT \
  {AICF_SIZE_THROUGH(AicfReduceAttr, keepdim), AICF_REDUCE_SUM, AICF_ABSENT, 0}

/* softmax: x, a float, which may alias the output, along one axis. */
typedef struct AicfSoftmaxAttr {
  uint32_t struct_size;
  int64_t axis;
} AicfSoftmaxAttr;
#define AICF_SOFTMAX_ATTR_INIT {AICF_SIZE_THROUGH(AicfSoftmaxAttr, axis), -1}

/* rms_norm (x, [weight]) and layer_norm (x, [weight], [bias]), over the last axis of a float x,
 * which may alias the output. weight and bias have shape [length of that axis] and x's dtype. eps
 * is a run-time attribute. */
enum { AICF_NORM_X = 0, AICF_NORM_WEIGHT = 1, AICF_NORM_BIAS = 2 };

typedef struct AicfNormAttr {
  uint32_t struct_size;
  double eps;
} AicfNormAttr;
#define AICF_NORM_ATTR_INIT {AICF_SIZE_THROUGH(AicfNormAttr, eps), 1e-5}

/* attention */
enum {
  AICF_ATTENTION_Q = 0,
  AICF_ATTENTION_K = 1,
  AICF_ATTENTION_V = 2,
  AICF_ATTENTION_MASK = 3,
  AICF_ATTENTION_K_STARTS = 4,
  AICF_ATTENTION_K_LENGTHS = 5,
  AICF_ATTENTION_PAGE_TABLE = 6,
  AICF_ATTENTION_Q_OFFSETS = 7,
  AICF_ATTENTION_SINKS = 8
};

typedef struct AicfAttentionAttr {
  uint32_t struct_size;
  double scale;
  int32_t causal;
  int64_t window;
  double softcap;
} AicfAttentionAttr;
#define AICF_ATTENTION_ATTR_INIT {AICF_SIZE_THROUGH(AicfAttentionAttr, softcap), NAN, 0, 0, 0.0}

/* gemm_quantized */
enum {
  AICF_GEMM_QUANTIZED_A = 0,
  AICF_GEMM_QUANTIZED_WEIGHT = 1,
  AICF_GEMM_QUANTIZED_SCALES = 2,
  AICF_GEMM_QUANTIZED_ZEROS = 3,
  AICF_GEMM_QUANTIZED_A_SCALES = 4,
  AICF_GEMM_QUANTIZED_BIAS = 5,
  AICF_GEMM_QUANTIZED_C = 6
};

typedef struct AicfGemmQuantizedAttr {
  uint32_t struct_size;
  int64_t group;
  int64_t group_rows;
  AicfActivation activation;
  AicfDtype out_dtype;
} AicfGemmQuantizedAttr;
#define AICF_GEMM_QUANTIZED_ATTR_INIT                                                 \
  {AICF_SIZE_THROUGH(AicfGemmQuantizedAttr, out_dtype), 128, 1, AICF_ACTIVATION_NONE, \
   AICF_DTYPE_NONE}

/* gemm_grouped */
enum {
  AICF_GEMM_GROUPED_A = 0,
  AICF_GEMM_GROUPED_WEIGHT = 1,
  AICF_GEMM_GROUPED_ENDS = 2,
  AICF_GEMM_GROUPED_SCALES = 3,
  AICF_GEMM_GROUPED_ZEROS = 4,
  AICF_GEMM_GROUPED_A_SCALES = 5,
  AICF_GEMM_GROUPED_BIAS = 6
};

typedef struct AicfGemmGroupedAttr {
  uint32_t struct_size;
  int64_t group;
  int64_t group_rows;
  AicfActivation activation;
  AicfDtype out_dtype;
} AicfGemmGroupedAttr;
#define AICF_GEMM_GROUPED_ATTR_INIT \
  {AICF_SIZE_THROUGH(AicfGemmGroupedAttr, out_dtype), 128, 1, AICF_ACTIVATION_NONE, AICF_DTYPE_NONE}

#endif
