// Tiles of the transposed product: their columns are the few rows of the output.
#include "split.cuh"

namespace aicf::tensor_core {

std::vector<Kernel> split_kernels() {
  using enum Strategy;
  return {
      split_kernel<Config<kSplit, 64, 16, 1, 128>>(),
      split_kernel<Config<kSplit, 64, 32, 1, 128>>(),
      split_kernel<Config<kSplit, 64, 64, 1>>(),
      split_kernel<Config<kSplit, 64, 32, 1, 128, Inputs::kFp8>>(),
  };
}

}  // namespace aicf::tensor_core
