#pragma once

#include <aicf/sdk/plugin.hpp>

#include "handles.hpp"

namespace aicf::cublas {

/// How many of cuBLASLt's ranked suggestions become variants.
constexpr int kHeuristicRanks = 8;

/// Adds `gemm`: cublasGemmStridedBatchedEx, with the kernel that cuBLAS picks.
void add_classic(sdk::Plugin& plugin, sdk::VariantInfo info);

/// Adds `lt_RANK`: cublasLtMatmul with its suggestion of that rank, and its fused epilogues.
void add_heuristic(sdk::Plugin& plugin, sdk::VariantInfo info, int rank);

}  // namespace aicf::cublas
