// Attention problems whose right values can be stated without the op's reference.
//
// Each value spells out its sequence, its KV head and its key in digits from 1 to 8, and the scores
// rise or fall steeply with the key, or are all equal. So a row of the output is the value of the
// last key that it sees, that of the first, or the mean of them all. Dead slots hold NaN.
#pragma once

#include "plugins/runner.hpp"

namespace aicf::test {

/// What decides which kernels may take a call. Rows are aligned, and heads lie within tokens.
struct AttentionForm {
  std::string dtype;
  int64_t head_size;
  int64_t queries;  // of each sequence
  bool is_paged;
};

/// f16 and bf16, heads of 64 and 128, 1, 4 and 200 queries, dense and in pages of 16.
std::vector<AttentionForm> attention_forms();

struct AttentionScene {
  int64_t sequences = 2;
  int64_t kv_heads = 2;
  int64_t group = 2;
  int64_t keys = 272;              // that a sequence has room for: whole pages, up to 4096
  std::vector<int64_t> starts{};   // k_starts, unless it is empty
  std::vector<int64_t> lengths{};  // k_lengths, likewise
  /// q_offsets come from these, if any: 1 for a sequence with queries, and 0 for one without.
  std::vector<int64_t> has_queries{};
  bool causal = false;
  int64_t window = 0;
  /// The axis of k and v, or of q and out, along which offsets pass 2^31 elements.
  int far_cache_axis = -1;
  int far_query_axis = -1;
};

/// The problem with noise for data.
Problem attention_problem(const AttentionForm& form, const AttentionScene& scene);

/// Every variant must give the stated values.
void check_marked_attention(const AttentionForm& form, const AttentionScene& scene);

}  // namespace aicf::test
