#include "persistent.cuh"
namespace aicf::tensor_core {
std::vector<Kernel> ping_pong_kernels() {
  using enum Strategy;
  using enum Inputs;
  return {
      persistent_kernel<Config<kPingPong, 128, 192, 2>>(),
      persistent_kernel<Config<kPingPong, 128, 128, 2>>(),
  };
}
}  // namespace aicf::tensor_core
