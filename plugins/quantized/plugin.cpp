#include "plugin.hpp"

namespace aicf::quantized {
namespace {

void define(sdk::Plugin& plugin) {
  add_quantize_op(plugin);
  add_experts_op(plugin);
#ifdef AICF_QUANTIZED_GPU
  add_gpu_gemms(plugin);
  add_gpu_quantize(plugin);
  add_gpu_experts(plugin);
#endif
}

}  // namespace
}  // namespace aicf::quantized

AICF_DEFINE_PLUGIN("quantized", "4-bit and fp8 weights, and mixtures of experts, on tensor cores",
                   aicf::quantized::define)
