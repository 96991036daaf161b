#include "split.cuh"
namespace aicf::tensor_core {
std::vector<Kernel> split_kernels() {
  using enum Strategy;
  using enum Inputs;
  return {
      split_kernel<Config<kSplit, 64, 16, 1, 128>>(),
      split_kernel<Config<kSplit, 64, 32, 1, 128>>(),
      split_kernel<Config<kSplit, 64, 64, 1, 64>>(),
      split_kernel<Config<kSplit, 128, 128, 2, 64>>(),
      split_kernel<Config<kSplit, 64, 16, 1, 256, kFp8>>(),
  };
}
}  // namespace aicf::tensor_core
