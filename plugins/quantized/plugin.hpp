// The parts of the plugin. Those that take a GPU exist only in a build with CUDA.
#pragma once

#include <aicf/sdk.hpp>

namespace aicf::quantized {

void add_quantize_op(sdk::Plugin& plugin);
void add_experts_op(sdk::Plugin& plugin);

void add_gpu_gemms(sdk::Plugin& plugin);
void add_gpu_quantize(sdk::Plugin& plugin);
void add_gpu_experts(sdk::Plugin& plugin);
void add_gpu_decode_steps(sdk::Plugin& plugin);

constexpr uint32_t kFlags = AICF_VARIANT_DETERMINISTIC | sdk::kNoDeviceState;

}  // namespace aicf::quantized
