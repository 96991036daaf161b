// What the index operands of attention say, and all that follows from them alone.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/op.hpp>

namespace aicf::ops::attention {

/// Rows of q, and positions of keys.
struct Sequence {
  int64_t first_query, query_end;
  int64_t first_key, key_end;
};

/// Reads the indices that have data, and takes typical values for the others: all keys are live,
/// and ragged queries are spread evenly. Each function refuses a wrong index.
class Indices {
 public:
  explicit Indices(const sdk::Call& call);

  [[nodiscard]] int64_t sequences() const { return sequences_; }
  /// The most that a sequence can have.
  [[nodiscard]] int64_t keys() const { return keys_; }
  [[nodiscard]] bool is_ragged() const { return is_ragged_; }
  [[nodiscard]] Sequence sequence(int64_t index) const;

  /// A key's place in the first and third dimensions of k and v.
  [[nodiscard]] std::pair<int64_t, int64_t> place_of(int64_t sequence, int64_t key) const;

 private:
  [[nodiscard]] int64_t read(uint32_t input, int64_t index, int64_t least, int64_t most,
                             int64_t typical) const;

  sdk::Call call_;
  bool is_ragged_;
  bool is_paged_;
  int64_t sequences_;
  int64_t keys_;
};

void fill_indices(const sdk::Call& call, uint32_t input, uint64_t seed);
void poison_dead_keys(const sdk::Call& call);
void count_cost(const sdk::Call& call, sdk::Inference& result);

}  // namespace aicf::ops::attention
