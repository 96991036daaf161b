// A problem as a compiled cuDNN graph. The frontend is slow to compile, so only graph.cpp sees it.
#pragma once

#include <cudnn.h>

#include <memory>

#include "problem.hpp"

namespace cudnn_frontend::graph {
class Graph;
}

namespace aicf::cudnn {

/// Dense arrays on the device, null where the problem has none.
struct IndexOperands {
  int32_t* q_lengths = nullptr;
  int32_t* k_lengths = nullptr;
  int32_t* page_table = nullptr;
};

struct Operands {
  void* q;
  void* k;
  void* v;
  void* out;
  float scale;
  void* bias;
  IndexOperands indices{};
};

class Graph {
 public:
  /// Throws NOT_IMPLEMENTED if cuDNN has no kernel for the problem.
  Graph(const Problem& problem, cudnnHandle_t handle);

  [[nodiscard]] uint64_t workspace_bytes() const { return workspace_bytes_; }
  void launch(cudnnHandle_t handle, Operands operands, void* workspace) const;

 private:
  std::shared_ptr<cudnn_frontend::graph::Graph> graph_;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace aicf::cudnn
