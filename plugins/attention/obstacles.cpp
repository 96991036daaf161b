#include "obstacles.hpp"

#include <aicf/tile/tma_rules.hpp>

#include "plan.hpp"

namespace aicf::attention {

/// Positions and counts of jobs are 32-bit, with room for sums of two.
constexpr int64_t kMostTokens = int64_t{1} << 30;

bool has_aligned_tokens(const TensorDesc& tensor, uint32_t bytes) {
  const sdk::Heads heads = sdk::Heads::of(&tensor);
  return tensor.alignment >= bytes && heads.element_stride == 1 &&
         (tensor.shape[3] | heads.batch_stride | heads.head_stride | heads.token_stride) %
                 (bytes / 2) ==
             0;
}

std::string common_obstacle(const sdk::Call& call) {
  const sdk::Attention attention(call);
  if (call.device().compute_capability < 80) return "needs sm_80 or later";
  const AicfDtype dtype = attention.q.dtype;
  if (!sdk::is_half(dtype)) return "needs f16 or bf16";
  if (std::max(attention.d, attention.dv) > 256) return "needs heads of at most 256";
  const auto is_readable = [&](const sdk::Heads& operand) {
    return !operand.present() || operand.dtype == dtype || operand.dtype == AICF_F32 ||
           operand.dtype == AICF_BOOL;
  };
  if (!is_readable(attention.mask) || !is_readable(attention.sinks)) {
    return "needs an added mask and sinks to be f32 or of q's dtype";
  }
  if (attention.mask.present() && attention.keys == 0) return "needs keys for a mask";
  const int64_t rows =
      (attention.batches * attention.queries + attention.sequences() + 2) * attention.q_heads;
  if (std::max({attention.keys, std::abs(attention.mask.element_stride),
                call.input(AICF_ATTENTION_K).shape[0]}) >= kMostTokens ||
      rows >= kMostTokens / (2 * kLargestCluster)) {
    return "needs fewer than 2^30 keys and 2^26 rows";
  }
  return "";
}

std::string wgmma_obstacle(const sdk::Call& call) {
  if (call.device().compute_capability != 90) return "needs sm_90a";
  for (const uint32_t input : {AICF_ATTENTION_Q, AICF_ATTENTION_K, AICF_ATTENTION_V}) {
    if (auto reason = tile::why_no_tensor_load(call.input(input)); !reason.empty()) {
      return std::string("TMA cannot load ") + "qkv"[input] + ": " + reason;
    }
  }
  if (!has_aligned_tokens(call.output()))
    return "needs an output whose rows are aligned to 16 bytes";
  const sdk::Attention attention(call);
  if (attention.mask.present() && attention.keys > 1 && attention.mask.element_stride != 1) {
    return "needs a mask whose keys are next to each other";
  }
  if (attention.is_paged() && attention.page_length() % 8 != 0) {
    return "needs pages of a multiple of 8 keys";
  }
  return "";
}

}  // namespace aicf::attention
