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
  add_gpu_decode_steps(plugin);
#endif
}

}  // namespace
}  // namespace aicf::quantized

AICF_DEFINE_PLUGIN("quantized",
                   "4-bit and fp8 weights, mixtures of experts and the products of a decode step",
                   aicf::quantized::define)
