// Tiles that two warpgroups take in turn. 128 × 192 is the largest that fits in the registers of
// one.
#include "persistent.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> ping_pong_kernels() {
  using enum Strategy;
  return {
      persistent_kernel<Config<kPingPong, 128, 192, 2>>(),
      persistent_kernel<Config<kPingPong, 128, 128, 2>>(),
  };
}

}  // namespace aicf::tensor_core
