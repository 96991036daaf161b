// A stage is 128 bytes deep here too: 128 fp8 values, or 32 in tf32.
#include "cooperative.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> fp8_and_tf32_kernels() {
  using enum Strategy;
  return {
      cooperative_kernel<Config<kCooperative, 128, 256, 2, 128, Inputs::kFp8>>(),
      cooperative_kernel<Config<kCooperative, 128, 192, 2, 128, Inputs::kFp8>>(),
      cooperative_kernel<Config<kCooperative, 128, 128, 2, 128, Inputs::kFp8>>(),
      cooperative_kernel<Config<kCooperative, 128, 256, 2, 32, Inputs::kTf32>>(),
      cooperative_kernel<Config<kCooperative, 64, 128, 1, 32, Inputs::kTf32>>(),
  };
}

}  // namespace aicf::tensor_core
