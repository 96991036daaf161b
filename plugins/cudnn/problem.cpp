#include "problem.hpp"

#include <aicf/builtin_ops.h>

#include <aicf/sdk/tensor.hpp>
#include <bit>

namespace aicf::cudnn {
namespace {

constexpr int64_t kVector = 8;  // elements in 16 bytes
constexpr int64_t kLargestGrid = 65535;
constexpr int64_t kMostTokens = 1 << 24;  // it compares positions with a window in f32

bool has_aligned_rows(const TensorDesc& tensor) {
  const Layout layout(tensor);
  const auto is_aligned = [](int64_t stride) { return stride > 0 && stride % kVector == 0; };
  return tensor.alignment >= 2 * kVector && layout.stride[3] == 1 &&
         std::all_of(layout.stride.begin(), layout.stride.end() - 1, is_aligned);
}

}  // namespace

Layout::Layout(const TensorDesc& tensor) : dtype(tensor.dtype) {
  // cuDNN also looks at the stride of a dimension of length 1, which a caller may leave at
  // anything.
  int64_t extent = 1;
  for (int axis = 3; axis >= 0; --axis) {
    shape[axis] = sdk::broadcast_length(tensor, 4 - axis);
    stride[axis] = shape[axis] == 1 ? extent : sdk::broadcast_stride(tensor, 4 - axis);
    extent = std::max(extent, shape[axis] * stride[axis]);
  }
}

Problem::Problem(const sdk::Call& call)
    : q(call.input(AICF_ATTENTION_Q)),
      k(call.input(AICF_ATTENTION_K)),
      v(call.input(AICF_ATTENTION_V)),
      out(call.output()),
      keys(k.shape[2]) {
  if (const TensorDesc* mask = call.optional_input(AICF_ATTENTION_MASK)) bias.emplace(*mask);
  const TensorDesc* table = call.optional_input(AICF_ATTENTION_PAGE_TABLE);
  if (table != nullptr) {
    table_columns = table->shape[1];
    keys *= table_columns;
  }
  has_lengths = table != nullptr || call.optional_input(AICF_ATTENTION_K_LENGTHS) != nullptr;

  const auto attr = call.attr<AicfAttentionAttr>(AICF_ATTENTION_ATTR_INIT);
  const int64_t queries = q.shape[2];
  window = attr.window < keys ? attr.window : 0;
  // A single query needs no causal mask, and its window is a slice.
  if (queries == 1 && window != 0 && !has_lengths && !bias) {
    skipped_keys = keys - window;
    keys = k.shape[2] = v.shape[2] = window;
    window = 0;
  }
  if ((attr.causal != 0 || attr.window > 0) && (queries > 1 || window != 0)) {
    diagonal = queries == keys && !has_lengths ? Diagonal::top_left : Diagonal::bottom_right;
  }
}

std::string obstacle(const sdk::Call& call) {
  if (call.device().compute_capability < 80) return "needs sm_80 or later";
  if (!sdk::is_half(call.output().dtype)) return "needs f16 or bf16";
  if (sdk::element_count(call.input(AICF_ATTENTION_K)) == 0) return "there are no keys";
  const Problem problem(call);
  for (const int64_t length : {problem.q.shape[3], problem.v.shape[3]}) {
    if (length % kVector != 0 || length > kWidestHead) {
      return "needs heads of a multiple of 8, up to 256";
    }
  }
  const int64_t queries = problem.q.shape[2];
  if (problem.keys == 0 || (problem.diagonal != Diagonal::none && queries > problem.keys)) {
    return "some query sees no key";
  }
  for (const TensorDesc* tensor : {&call.input(AICF_ATTENTION_Q), &call.input(AICF_ATTENTION_K),
                                   &call.input(AICF_ATTENTION_V), &call.output()}) {
    if (!has_aligned_rows(*tensor)) {
      return "needs contiguous heads that are aligned to 16 bytes, and positive strides";
    }
  }
  if (std::max(problem.q.shape[0], problem.q.shape[1]) > kLargestGrid ||
      std::max(queries, problem.keys) > kMostTokens) {
    return "needs at most 65,535 sequences and heads, and 2^24 tokens";
  }
  // Its prefill kernel leaves an empty sequence unwritten, and lets NaN in unused slots through.
  // Which kernel decodes on other GPUs is not known.
  if (problem.has_lengths && (queries != 1 || call.device().compute_capability != 90)) {
    return "k_lengths and pages are safe only with one query, on sm_90";
  }
  if (problem.table_columns != 0 &&
      !std::has_single_bit(static_cast<uint64_t>(problem.k.shape[2]))) {
    return "needs a page size that is a power of two";
  }
  if (problem.bias) {
    const Layout& bias = *problem.bias;
    if (bias.dtype != problem.q.dtype || bias.shape[2] != queries ||
        bias.shape[3] != problem.keys || !has_aligned_rows(call.input(AICF_ATTENTION_MASK))) {
      return "needs a mask in q's dtype, with an aligned row for each query";
    }
    if (problem.diagonal == Diagonal::bottom_right || problem.has_lengths) {
      return "takes no mask with a cache";
    }
  }
  return "";
}

}  // namespace aicf::cudnn
