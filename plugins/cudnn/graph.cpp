#include "graph.hpp"

#include <cudnn_frontend.h>

namespace aicf::cudnn {
namespace {

namespace frontend = cudnn_frontend;
using frontend::DataType_t;
using frontend::graph::Tensor_attributes;

enum Uid : int64_t { kQ = 1, kK, kV, kOut, kScale, kBias, kQLengths, kKLengths, kKPages, kVPages };

DataType_t type_of(AicfDtype dtype) {
  return dtype == AICF_F16 ? DataType_t::HALF : DataType_t::BFLOAT16;
}

Tensor_attributes& describe(Tensor_attributes& tensor, Uid uid, const Layout& layout) {
  return tensor.set_uid(uid)
      .set_data_type(type_of(layout.dtype))
      .set_dim({layout.shape.begin(), layout.shape.end()})
      .set_stride({layout.stride.begin(), layout.stride.end()});
}

void check(frontend::error_t result, AicfStatus status, const char* what) {
  if (result.is_bad()) throw sdk::Error(status, what + result.get_message());
}

}  // namespace

Graph::Graph(const Problem& problem, cudnnHandle_t handle)
    : graph_(std::make_shared<frontend::graph::Graph>()) {
  graph_->set_io_data_type(type_of(problem.q.dtype))
      .set_intermediate_data_type(DataType_t::FLOAT)
      .set_compute_data_type(DataType_t::FLOAT);
  const auto input = [&](Uid uid, const Layout& layout) {
    Tensor_attributes tensor;
    return graph_->tensor(describe(tensor, uid, layout));
  };
  const auto indices = [&](Uid uid, int64_t columns) {
    return graph_->tensor(Tensor_attributes()
                              .set_uid(uid)
                              .set_data_type(DataType_t::INT32)
                              .set_dim({problem.q.shape[0], 1, columns, 1})
                              .set_stride({columns, columns, 1, 1}));
  };

  frontend::graph::SDPA_attributes attention;
  attention.set_generate_stats(false).set_attn_scale(
      graph_->tensor(Tensor_attributes()
                         .set_uid(kScale)
                         .set_data_type(DataType_t::FLOAT)
                         .set_dim({1, 1, 1, 1})
                         .set_stride({1, 1, 1, 1})
                         .set_is_pass_by_value(true)));
  if (problem.diagonal != Diagonal::none) {
    attention.set_diagonal_band_right_bound(0).set_diagonal_alignment(
        problem.diagonal == Diagonal::top_left ? frontend::DiagonalAlignment_t::TOP_LEFT
                                               : frontend::DiagonalAlignment_t::BOTTOM_RIGHT);
  }
  if (problem.window != 0) attention.set_diagonal_band_left_bound(static_cast<int>(problem.window));
  if (problem.bias) attention.set_bias(input(kBias, *problem.bias));
  if (problem.has_lengths) {
    attention.set_padding_mask(true)
        .set_seq_len_q(indices(kQLengths, 1))
        .set_seq_len_kv(indices(kKLengths, 1));
  }
  if (problem.table_columns != 0) {
    attention.set_paged_attention_k_table(indices(kKPages, problem.table_columns))
        .set_paged_attention_v_table(indices(kVPages, problem.table_columns))
        .set_paged_attention_max_seq_len_kv(static_cast<int>(problem.keys));
  }
  const auto out =
      graph_->sdpa(input(kQ, problem.q), input(kK, problem.k), input(kV, problem.v), attention)[0];
  describe(*out, kOut, problem.out).set_output(true);

  check(graph_->build(handle, {frontend::HeurMode_t::A}), AICF_NOT_IMPLEMENTED,
        "cuDNN has no kernel for it: ");
  workspace_bytes_ = static_cast<uint64_t>(graph_->get_workspace_size());
}

void Graph::launch(cudnnHandle_t handle, Operands operands, void* workspace) const {
  std::unordered_map<int64_t, void*> pointers{{kQ, operands.q},
                                              {kK, operands.k},
                                              {kV, operands.v},
                                              {kOut, operands.out},
                                              {kScale, &operands.scale},
                                              {kBias, operands.bias},
                                              {kQLengths, operands.indices.q_lengths},
                                              {kKLengths, operands.indices.k_lengths},
                                              {kKPages, operands.indices.page_table},
                                              {kVPages, operands.indices.page_table}};
  // The frontend gives the numbers that a graph leaves unused to constants of its own.
  std::erase_if(pointers, [](const auto& entry) { return entry.second == nullptr; });
  check(graph_->execute(handle, pointers, workspace), AICF_ERROR, "cuDNN's launch failed: ");
}

}  // namespace aicf::cudnn
