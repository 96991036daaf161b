// What each kernel's file gives to the plugin.
#pragma once

#include <vector>

#include "plan.hpp"

namespace aicf::attention {

/// One compiled kernel, in f16 and bf16.
struct Kernel {
  /// Loads it, and may change the plan to one that the device has room for.
  void (*load)(const sdk::Call& call, Plan& plan);
  void (*launch)(const sdk::Call& call, const Plan& plan);
};

struct PrefillKernel {
  PrefillShape shape;
  Kernel kernel;
};

/// By rising head size.
const std::vector<PrefillKernel>& wgmma_prefill_kernels();
const std::vector<PrefillKernel>& mma_prefill_kernels();

Kernel decode_kernel(int head_size);

/// Each is 0 for the plans of other kernels.
uint64_t wgmma_workspace(const sdk::Call& call, const Plan& plan);
uint64_t decode_workspace(const sdk::Call& call, const Plan& plan);

inline bool is_bf16(const sdk::Call& call) { return call.output().dtype == AICF_BF16; }

}  // namespace aicf::attention
