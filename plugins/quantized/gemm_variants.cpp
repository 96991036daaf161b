// gemm_quantized and gemm_grouped by each kernel. A variant's tactics are its best shapes.
#include <aicf/sdk/priority.hpp>

#include "kernels.hpp"
#include "plugin.hpp"

namespace aicf::quantized {
namespace {

class GemmVariant : public sdk::Variant {
 public:
  GemmVariant(decltype(Problem::of_grouped)* read, decltype(mma_obstacle)* obstacle,
              decltype(plan_mma)* plan)
      : read_(read), obstacle_(obstacle), plan_(plan) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const Problem problem = read_(call);
    if (const auto reason = obstacle_(problem, call.device()); !reason.empty()) {
      return sdk::unsupported(reason);
    }
    const std::vector<Plan> plans = plan_(problem, call.device());
    if (plans.empty()) return sdk::unsupported("has no shape that suits this problem and device");
    return call.any_batch() ? AICF_PRIORITY_TUNED : sdk::priority_for(plans.front().microseconds);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    const Problem problem = read_(call);
    return prepare_tactic(call, problem, plan_(problem, call.device()));
  }

  void launch(const sdk::Call& call) const override {
    quantized::launch(call, read_(call), call.prepared<PreparedPlan>().plan);
  }

 private:
  decltype(Problem::of_grouped)* read_;
  decltype(mma_obstacle)* obstacle_;
  decltype(plan_mma)* plan_;
};

std::vector<std::string> quantized_samples(bool has_fp8_rows) {
  std::vector<std::string> samples{
      "bf16:1x2048 u4:1024x2048%1 bf16:16x1024.T",
      "f16:16x1696 u4:200x1696%1 f16:14x200.T zeros=u8:14x200.T bias=f16:200",
      "bf16:40x928 u4:136x928%1 f16:136x29 zeros=u8:136x29 group=32 c=bf16:40x136 activation=silu",
      "f16:300x704 u4:384x704%1 bf16:384x11 group=64 out_dtype=f32",
      "bf16:530x520 u4:264x520%1 bf16:264x1 group=4096",
      "bf16:70x1040 f8e4m3:272x1040 f32:3x9 group_rows=128",
      "f16:5x512 f8e4m3:96x512 f16:96x1 group=512"};
  if (has_fp8_rows) {
    samples.emplace_back(
        "f8e4m3:420x1040 f8e4m3:392x1040 f32:4x9 a_scales=f32:9x420.T group_rows=128");
  }
  return samples;
}

std::vector<std::string> grouped_samples(bool has_fp8_rows) {
  std::vector<std::string> samples{
      "bf16:900x328 bf16:5x264x328 i32:5",
      "f16:40x512 f16:70x136x512 i32:70 bias=f16:70x136 activation=gelu",
      "bf16:60x768 u4:40x160x768%1 i32:40 scales=bf16:40x6x160.T",
      "f16:300x416 u4:6x72x416%1 i32:6 scales=f16:6x72x13 zeros=u8:6x72x13 group=32",
      "bf16:90x400 f8e4m3:9x144x400 i32:9 scales=f32:9x2x4 group_rows=128 out_dtype=f32"};
  if (has_fp8_rows) {
    samples.emplace_back(
        "f8e4m3:500x400 f8e4m3:4x264x400 i32:4 scales=f32:4x3x4 a_scales=f32:500x4 group_rows=128");
  }
  return samples;
}

}  // namespace

void add_gpu_gemms(sdk::Plugin& plugin) {
  constexpr const char* kCommon =
      "zeros bias group group_rows out_dtype activation=relu|gelu|gelu_tanh|silu format=1";
  static const std::string quantized = base::cat(kCommon, " c");
  static const std::string grouped = base::cat(kCommon, " scales");
  // wgmma never splits K, so a row's result does not depend on the other rows.
  constexpr uint32_t kInvariant = kFlags | AICF_VARIANT_BATCH_INVARIANT;
  plugin.add<GemmVariant>(
      {.name = "resident",
       .op = "gemm_quantized",
       .device = AICF_DEVICE_CUDA,
       .flags = kFlags | AICF_VARIANT_IN_PLACE,
       .understands = quantized.c_str(),
       .samples =
           {"bf16:1x8448 u4:2304x8448%1 bf16:66x2304.T",
            "f16:8x1696 u4:208x1696%1 f16:14x208.T zeros=u8:14x208.T bias=f16:208",
            ("bf16:5x2336 u4:144x2336%1 f16:73x144.T zeros=u8:73x144.T group=32 c=bf16:5x144 "
             "activation=silu"),
            "bf16:3x1152 f8e4m3:280x1152 f32:3x9 group_rows=128",
            "f16:2x512 f8e4m3:96x512 f32:96x1 group=512"}},
      Problem::of_quantized, resident_obstacle, plan_resident);
  plugin.add<GemmVariant>({.name = "mma",
                           .op = "gemm_quantized",
                           .device = AICF_DEVICE_CUDA,
                           .flags = kFlags | AICF_VARIANT_IN_PLACE,
                           .understands = quantized.c_str(),
                           .samples = quantized_samples(false),
                           .tactics = 2},
                          Problem::of_quantized, mma_obstacle, plan_mma);
  plugin.add<GemmVariant>({.name = "wgmma",
                           .op = "gemm_quantized",
                           .device = AICF_DEVICE_CUDA,
                           .flags = kInvariant | AICF_VARIANT_IN_PLACE,
                           .understands = sdk::kGemmQuantizedFeatures,
                           .samples = quantized_samples(true),
                           .tactics = 2},
                          Problem::of_quantized, wgmma_obstacle, plan_wgmma);
  plugin.add<GemmVariant>({.name = "wgmma_split",
                           .op = "gemm_quantized",
                           .device = AICF_DEVICE_CUDA,
                           .flags = kFlags | AICF_VARIANT_IN_PLACE,
                           .understands = sdk::kGemmQuantizedFeatures,
                           .samples = quantized_samples(true),
                           .tactics = 2},
                          Problem::of_quantized, wgmma_obstacle, plan_split);
  plugin.add<GemmVariant>({.name = "grouped_mma",
                           .op = "gemm_grouped",
                           .device = AICF_DEVICE_CUDA,
                           .flags = kFlags,
                           .understands = grouped.c_str(),
                           .samples = grouped_samples(false),
                           .tactics = 2},
                          Problem::of_grouped, mma_obstacle, plan_mma);
  plugin.add<GemmVariant>({.name = "grouped_wgmma",
                           .op = "gemm_grouped",
                           .device = AICF_DEVICE_CUDA,
                           .flags = kInvariant,
                           .understands = sdk::kGemmGroupedFeatures,
                           .samples = grouped_samples(true),
                           .tactics = 2},
                          Problem::of_grouped, wgmma_obstacle, plan_wgmma);
}

}  // namespace aicf::quantized
