#include "kernels.hpp"

namespace aicf::tensor_core {

std::vector<Kernel> all_kernels() {
  std::vector<Kernel> all;
  for (const auto list :
       {cooperative_kernels, small_kernels, ping_pong_kernels, wave_kernels,
        short_and_tall_wave_kernels, split_kernels, fp8_and_tf32_kernels, mma_sync_kernels}) {
    for (Kernel kernel : list()) {
      all.push_back(kernel);
      kernel.shape.transposed = true;
      const Shape& shape = kernel.shape;  // smaller tiles gain nothing by it
      if (shape.strategy == Strategy::kWave && shape.rows > 64 && shape.columns > 64)
        all.push_back(kernel);
    }
  }
  return all;
}

}  // namespace aicf::tensor_core
