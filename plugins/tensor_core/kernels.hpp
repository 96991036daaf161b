// The compiled kernels, as the host code of the plugin sees them.
#pragma once

#include <vector>

#include "problem.hpp"

namespace aicf::tensor_core {

struct Kernel {
  Shape shape;
  /// Loads it on the current device, and returns how many clusters of this tactic fit there at
  /// once.
  int (*load)(const Tactic& tactic);
  void (*launch)(const sdk::Call& call, const GemmArguments& problem, const Tactic& tactic);
};

/// One for each variant. A large wave kernel comes twice: for the product, and for its transpose.
std::vector<Kernel> all_kernels();

// Each list is compiled in a file of its own, so that they build in parallel.
std::vector<Kernel> cooperative_kernels();
std::vector<Kernel> small_kernels();
std::vector<Kernel> ping_pong_kernels();
std::vector<Kernel> wave_kernels();
std::vector<Kernel> short_and_tall_wave_kernels();
std::vector<Kernel> split_kernels();
std::vector<Kernel> fp8_and_tf32_kernels();
std::vector<Kernel> mma_sync_kernels();

/// Copies the factors that the problem has placed in the workspace, if any.
void load_repack();
void repack(const sdk::Call& call, const GemmArguments& problem);

/// Adds up the problem's partial sums, and stores them through the epilogue.
void load_add_groups();
void add_groups(const sdk::Call& call, const GemmArguments& problem, int groups);

}  // namespace aicf::tensor_core
