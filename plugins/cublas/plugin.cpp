// GEMM through cuBLAS and cuBLASLt: the GPU baseline, and a competitor like any other.
#include <aicf/sdk.hpp>

#include "library.hpp"
#include "variants.hpp"

namespace aicf::cublas {
namespace {

void define(sdk::Plugin& plugin) {
  const sdk::VariantInfo info{.name = "",
                              .op = "gemm",
                              .device = AICF_DEVICE_CUDA,
                              .flags = AICF_VARIANT_DETERMINISTIC | sdk::kNoDeviceState,
                              .precision = AICF_PRECISION_TF32,
                              .samples = {"bf16:256x512 bf16:384x512.T", "f32:100x300 f32:300x200"},
                              .fingerprint = "cuBLAS " + find_library(plugin.host())};
  add_classic(plugin, info);
  for (int rank = 0; rank < kHeuristicRanks; ++rank) add_heuristic(plugin, info, rank);
}

}  // namespace
}  // namespace aicf::cublas

AICF_DEFINE_PLUGIN("cublas", "GEMM through cuBLAS and cuBLASLt", aicf::cublas::define)
