#include "persistent.cuh"
namespace aicf::tensor_core {
std::vector<Kernel> fp8_and_tf32_kernels() {
  using enum Strategy;
  using enum Inputs;
  return {
      persistent_kernel<Config<kCooperative, 128, 256, 2, 128, kFp8>>(),
      persistent_kernel<Config<kCooperative, 128, 256, 2, 32, kTf32>>(),
  };
}
}  // namespace aicf::tensor_core
