// Small tiles, for products too small to give every SM a large tile.
#include "cooperative.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> small_kernels() {
  using enum Strategy;
  return {
      cooperative_kernel<Config<kCooperative, 128, 96, 2>>(),
      cooperative_kernel<Config<kCooperative, 64, 128, 1>>(),
      cooperative_kernel<Config<kCooperative, 64, 96, 1>>(),
      cooperative_kernel<Config<kCooperative, 64, 64, 1, 128>>(),
  };
}

}  // namespace aicf::tensor_core
