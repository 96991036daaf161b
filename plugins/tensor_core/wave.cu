// Tiles of 128 rows. Each kernel also has the three next narrower widths.
#include "wave.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> wave_kernels() {
  using enum Strategy;
  return {
      wave_kernel<Config<kWave, 128, 192, 2>>(), wave_kernel<Config<kWave, 128, 160, 2>>(),
      wave_kernel<Config<kWave, 128, 128, 2>>(), wave_kernel<Config<kWave, 128, 96, 2>>(),
      wave_kernel<Config<kWave, 128, 64, 2>>(),
  };
}

}  // namespace aicf::tensor_core
