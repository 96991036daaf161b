// A kernel for the projections that end a decoder's blocks, which examples/huggingface/stream.py
// swaps between two prompts. LANES partial sums share each dot product: 1 is slow, and 32 is not.
#pragma once

#include <aicf/sdk/decode_step.hpp>
#include <aicf/sdk/plugin.hpp>

constexpr int kLanes = LANES;
using Project = aicf::sdk::decode::Project;

template <class T>
AICF_HOST_DEVICE T* row_of(const aicf::sdk::Matrix& matrix, int64_t index) {
  return static_cast<T*>(matrix.data) + index * matrix.row_stride;
}

inline aicf::sdk::Support support_of(const aicf::sdk::Call& call, AicfDtype dtype) {
  const Project project = Project::of(call);
  for (const auto& matrix : {project.x, project.weight.values, project.residual, project.out}) {
    if (matrix.present() && (matrix.dtype != dtype || !matrix.row_major())) {
      return aicf::sdk::unsupported("takes row-major matrices in f32, or on a GPU in bf16");
    }
  }
  return AICF_PRIORITY_GENERIC;
}

void add_cuda_variant(aicf::sdk::Plugin& plugin);
