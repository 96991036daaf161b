#pragma once

#include <aicf/sdk/plugin.hpp>
#include <memory>

#include "handles.hpp"

namespace aicf::cublas {

/// How many of cuBLASLt's ranked suggestions become variants.
constexpr int kHeuristicRanks = 8;

/// Adds `gemm`: cublasGemmStridedBatchedEx, with the kernel that cuBLAS picks.
void add_classic(sdk::Plugin& plugin, sdk::VariantInfo info, std::shared_ptr<Handles> handles);

/// Adds `lt_RANK`: cublasLtMatmul with its suggestion of that rank, and its fused epilogues.
void add_heuristic(sdk::Plugin& plugin, sdk::VariantInfo info, std::shared_ptr<Handles> handles,
                   int rank);

}  // namespace aicf::cublas
