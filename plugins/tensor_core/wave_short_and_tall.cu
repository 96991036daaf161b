// Tiles of 64 and 192 rows. Each kernel also has the three next narrower widths.
#include "wave.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> short_and_tall_wave_kernels() {
  using enum Strategy;
  return {
      wave_kernel<Config<kWave, 192, 160, 3>>(), wave_kernel<Config<kWave, 192, 128, 3>>(),
      wave_kernel<Config<kWave, 192, 96, 3>>(),  wave_kernel<Config<kWave, 192, 64, 3>>(),
      wave_kernel<Config<kWave, 64, 128, 1>>(),  wave_kernel<Config<kWave, 64, 96, 1>>(),
      wave_kernel<Config<kWave, 64, 64, 1>>(),
  };
}

}  // namespace aicf::tensor_core
