// Large tiles, in sizes that let most shapes fill a wave.
#include "cooperative.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> cooperative_kernels() {
  using enum Strategy;
  return {
      cooperative_kernel<Config<kCooperative, 192, 128, 3>>(),
      cooperative_kernel<Config<kCooperative, 128, 256, 2>>(),
      cooperative_kernel<Config<kCooperative, 128, 224, 2>>(),
      cooperative_kernel<Config<kCooperative, 128, 192, 2>>(),
      cooperative_kernel<Config<kCooperative, 128, 160, 2>>(),
      cooperative_kernel<Config<kCooperative, 128, 128, 2>>(),
  };
}

}  // namespace aicf::tensor_core
