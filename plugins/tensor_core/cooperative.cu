#include "persistent.cuh"
namespace aicf::tensor_core {
std::vector<Kernel> cooperative_kernels() {
  using enum Strategy;
  using enum Inputs;
  return {
      persistent_kernel<Config<kCooperative, 128, 256, 2>>(),
      persistent_kernel<Config<kCooperative, 128, 192, 2>>(),
      persistent_kernel<Config<kCooperative, 128, 128, 2>>(),
      persistent_kernel<Config<kCooperative, 64, 128, 1>>(),
      persistent_kernel<Config<kCooperative, 64, 64, 1, 128>>(),
  };
}
}  // namespace aicf::tensor_core
