// Every op in plain CUDA, at any strides and rank: the GPU fallback that is always right.
#include "attention.cuh"
#include "elementwise.cuh"
#include "gemm.cuh"
#include "quantized_gemm.cuh"
#include "rows.cuh"

namespace aicf::naive {
namespace {

sdk::VariantInfo info(const char* op, std::string understands = "") {
  return {.name = op,
          .op = op,
          .device = AICF_DEVICE_CUDA,
          .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT |
                   AICF_VARIANT_IN_PLACE | sdk::kNoDeviceState,
          .understands = std::move(understands)};
}

void define(sdk::Plugin& plugin) {
  plugin.add<Elementwise>(info("add"), Combine::kAdd, AICF_ACTIVATION_NONE);
  plugin.add<Elementwise>(info("sub"), Combine::kSub, AICF_ACTIVATION_NONE);
  plugin.add<Elementwise>(info("mul"), Combine::kMul, AICF_ACTIVATION_NONE);
  plugin.add<Elementwise>(info("relu"), Combine::kNone, AICF_ACTIVATION_RELU);
  plugin.add<Elementwise>(info("silu"), Combine::kNone, AICF_ACTIVATION_SILU);
  plugin.add<Elementwise>(info("gelu", "approximate=tanh"), Combine::kNone, AICF_ACTIVATION_GELU);
  sdk::VariantInfo cast = info("cast", "dtype integers");
  cast.samples = {"i64:33x46 dtype=f32", "f32:515 dtype=i8", "i32:72x136.T dtype=bool"};
  plugin.add<Cast>(cast);
  plugin.add<Gemm>(info("gemm", std::string(sdk::kGemmFeatures) + " a_scale b_scale"));
  plugin.add<Quantized>(info("gemm_quantized", sdk::kGemmQuantizedFeatures),
                        sdk::QuantizedGemm::of_quantized);
  plugin.add<Quantized>(info("gemm_grouped", sdk::kGemmGroupedFeatures),
                        sdk::QuantizedGemm::of_grouped);
  plugin.add<Attention>(info("attention", sdk::kAttentionFeatures));
  plugin.add<Reduce>(info("reduce", sdk::kReduceFeatures));
  plugin.add<Normalize>(info("softmax", "axis"), RowOp::kSoftmax);
  plugin.add<Normalize>(info("rms_norm", "weight eps"), RowOp::kRmsNorm);
  plugin.add<Normalize>(info("layer_norm", "weight bias eps"), RowOp::kLayerNorm);
}

}  // namespace
}  // namespace aicf::naive

AICF_DEFINE_PLUGIN("naive", "Every op in plain CUDA, at any strides", aicf::naive::define)
