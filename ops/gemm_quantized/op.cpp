// gemm_quantized: a linear layer whose weights have 4 or 8 bits, with a scale for each group.
#include <aicf/sdk/quantized_op.hpp>
#include <aicf/sdk/readers.hpp>

#include "ops/builtin.hpp"
#include "ops/gemm_quantized/product.hpp"

namespace aicf::ops::gemm_quantized {
namespace {

constexpr const char* kSignature = R"(
  a: A[m, k], weight: W[n, k], scales: S[ceil_div(n, group_rows), ceil_div(k, group)],
  zeros?: u8[ceil_div(n, group_rows), ceil_div(k, group)] filled,
  a_scales?: f32[m, ceil_div(k, group)], bias?: B[m, n] broadcast, c?: C[m, n] broadcast alias,
  group: int = 128, group_rows: int = 1, activation: none|relu|gelu|gelu_tanh|silu = none,
  out_dtype: dtype = none
  -> out: O[m, n];
  A: float|f8e4m3; W: u4|f8e4m3; out_dtype: float;
  O = out_dtype ? out_dtype : A == f8e4m3 ? bf16 : A;
  group > 0; group_rows > 0;
  a_scales == (A == f8e4m3) else "a_scales must be given just when a is f8e4m3";
  !bias || B == O || B == A || B == f32 else "bias must be f32, or have the dtype of a or the output";
  !c || C == O || C == A || C == f32 else "c must be f32, or have the dtype of a or the output";
  sizes(m, n, k); varying(m); flops = 2 * m * n * k)";

struct GemmQuantized {
  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    const auto attr = call.attr<AicfGemmQuantizedAttr>(AICF_GEMM_QUANTIZED_ATTR_INIT);
    Product product({.a = &call.input(AICF_GEMM_QUANTIZED_A),
                     .weight = &call.input(AICF_GEMM_QUANTIZED_WEIGHT),
                     .scales = &call.input(AICF_GEMM_QUANTIZED_SCALES),
                     .zeros = call.optional_input(AICF_GEMM_QUANTIZED_ZEROS),
                     .a_scales = call.optional_input(AICF_GEMM_QUANTIZED_A_SCALES),
                     .group = attr.group,
                     .group_rows = attr.group_rows},
                    query.precision());
    std::vector<sdk::ElementReader> readers;
    for (const uint32_t input : {AICF_GEMM_QUANTIZED_C, AICF_GEMM_QUANTIZED_BIAS}) {
      const TensorDesc* addend = call.optional_input(input);
      if (addend != nullptr) readers.emplace_back(*addend, sdk::shape_of(call.output()));
    }
    const int64_t n = call.output().shape[1];
    std::vector<double> addends(readers.size());
    query.answer([&](int64_t index) {
      for (size_t i = 0; i < readers.size(); ++i) addends[i] = readers[i](index);
      return gemm::activated(product.arithmetic(), attr.activation,
                             product.at(index / n, 0, index % n, addends), call.output().dtype);
    });
  }

  void fill(const sdk::Call& call, uint32_t input, uint64_t seed) const {
    sdk::fill_zeros(call.input(input), seed);
  }
};

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(
      GemmQuantized{},
      {.name = "gemm_quantized",
       .description = "activation(a @ ((weight - zeros) * scales).T + c + bias), by groups along k",
       .signature = kSignature,
       .formats = {sdk::tiled_format(AICF_GEMM_QUANTIZED_WEIGHT)},
       .samples = {
           // Four bits: each dtype, short last groups, and groups up to a whole row.
           "bf16:16x256 u4:48x256 bf16:48x2",
           "f16:1x512 u4:64x512 f16:64x4 zeros=u8:64x4",
           "bf16:37x200 u4:50x200 f16:50x4 zeros=u8:50x4 group=64 bias=bf16:50",
           "f16:8x160 u4:40x160 f16:5x40.T group=32 c=f16:8x40 activation=silu",
           "f32:9x300 u4:24x300 f32:24x1 group=4096 out_dtype=bf16",
           "f64:5x46 u4:7x46 f64:4x3 group=16 group_rows=2",
           "bf16:16x320 u4:40x320%1 bf16:40x3 zeros=u8:40x3",
           // fp8 in blocks.
           "bf16:12x384 f8e4m3:144x384 f32:2x3 group_rows=128",
           "f8e4m3:24x272 f8e4m3:136x272 f32:2x3 a_scales=f32:3x24.T group_rows=128 bias=f32:136",
           "f8e4m3:8x256 u4:32x256 bf16:32x2 a_scales=f32:8x2 out_dtype=f16",
       }}));
}

}  // namespace aicf::ops::gemm_quantized
