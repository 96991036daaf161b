// An `attention` call in the terms that a kernel wants, for the host and for CUDA. Whatever the
// index operands hold, every position that it gives lies within its tensor.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/indices.hpp>
#include <cmath>

namespace aicf::sdk {

/// For VariantInfo::understands: all that `attention` offers.
constexpr const char* kAttentionFeatures =
    "mask k_starts k_lengths page_table q_offsets sinks scale causal window softcap";

/// A tensor seen as [batch, heads, tokens, elements]. A stride is 0 where it broadcasts.
struct Heads {
  void* data = nullptr;
  AicfDtype dtype = AICF_DTYPE_NONE;  // none: the operand is absent
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t token_stride = 0;
  int64_t element_stride = 0;

  static Heads of(const TensorDesc* tensor) {
    if (tensor == nullptr) return {};
    return {tensor->data,
            tensor->dtype,
            broadcast_stride(*tensor, 4),
            broadcast_stride(*tensor, 3),
            broadcast_stride(*tensor, 2),
            broadcast_stride(*tensor, 1)};
  }

  [[nodiscard]] AICF_HOST_DEVICE bool present() const { return dtype != AICF_DTYPE_NONE; }
  /// Of a token's first element.
  [[nodiscard]] AICF_HOST_DEVICE int64_t offset(int64_t batch, int64_t head, int64_t token) const {
    return batch * batch_stride + head * head_stride + token * token_stride;
  }
};

class Attention {
 public:
  /// Consecutive queries of one sequence. Those of no sequence have no keys.
  struct Block {
    int64_t batch = 0;  // in q, the mask and the output
    Range queries{};    // likewise; may be empty
    int64_t sequence = 0;
    Range keys{};       // all that the sequence has
    int64_t shift = 0;  // a query stands at the position of key `query + shift`
  };

  /// Where a key lies in k and v.
  struct Place {
    int64_t batch, token;
  };

  Heads q, k, v, mask, out;
  Heads sinks;  // its elements are the heads
  int64_t q_heads, kv_heads;
  int64_t d, dv;
  int64_t batches, queries;  // of q
  int64_t keys;              // the most that a sequence can have
  double scale, softcap;

  explicit Attention(const Call& call)
      : Attention(call, call.input(AICF_ATTENTION_Q).shape, call.input(AICF_ATTENTION_V).shape,
                  call.attr<AicfAttentionAttr>(AICF_ATTENTION_ATTR_INIT)) {}

  /// How many query heads share a KV head.
  [[nodiscard]] AICF_HOST_DEVICE int64_t group() const { return q_heads / kv_heads; }

  [[nodiscard]] AICF_HOST_DEVICE int64_t sequences() const { return sequences_; }
  /// Whether indices decide how long the sequences are.
  [[nodiscard]] AICF_HOST_DEVICE bool is_uneven() const {
    return is_ragged_ || k_starts_.present() || k_lengths_.present();
  }
  /// By `causal` or by a window.
  [[nodiscard]] AICF_HOST_DEVICE bool is_causal() const { return is_causal_; }
  /// The most keys that a query sees.
  [[nodiscard]] AICF_HOST_DEVICE int64_t window() const { return window_; }
  [[nodiscard]] AICF_HOST_DEVICE bool is_paged() const { return page_table_.present(); }
  /// For kernels that cannot afford `place_of`. Clamp its entries below `pages()`.
  [[nodiscard]] AICF_HOST_DEVICE const Indices& page_table() const { return page_table_; }
  [[nodiscard]] AICF_HOST_DEVICE int64_t pages() const { return pages_; }
  [[nodiscard]] AICF_HOST_DEVICE int64_t page_length() const { return page_length_; }

  /// How many blocks of at most `size` queries cover q. It follows from the shapes alone.
  [[nodiscard]] AICF_HOST_DEVICE int64_t blocks(int64_t size) const {
    return batches * runs_.blocks(size);
  }

  [[nodiscard]] AICF_HOST_DEVICE Block block(int64_t index, int64_t size) const {
    return block(index / runs_.blocks(size), index % runs_.blocks(size), size);
  }

  /// The same by its index within one batch of q.
  [[nodiscard]] AICF_HOST_DEVICE Block block(int64_t batch, int64_t index, int64_t size) const {
    const Runs::Block part = runs_.block(index, size);
    // The first of the offsets ends the rows that come before every sequence.
    const int64_t sequence = is_ragged_ ? part.run - 1 : batch;
    if (sequence < 0 || sequence == sequences_) return {batch, part.rows};
    const Range live = keys_of(sequence);
    return {batch, part.rows, sequence, live, live.end - runs_.rows_of(part.run).end};
  }

  /// The keys that `causal` and `window` leave a query. Neither end falls from one to the next.
  [[nodiscard]] AICF_HOST_DEVICE Range visible(const Block& block, int64_t query) const {
    if (!is_causal_) return block.keys;
    const int64_t end = query + block.shift + 1;
    return {block.keys.clamp(end - window_), block.keys.clamp(end)};
  }

  [[nodiscard]] AICF_HOST_DEVICE Place place_of(int64_t sequence, int64_t key) const {
    if (!page_table_.present()) return {sequence, key};
    const int64_t page = page_table_.at(key / page_length_, sequence);
    return {Range{0, pages_ - 1}.clamp(page), key % page_length_};
  }

  /// For indices in host memory. Throws INVALID_ARGUMENT, naming one that is wrong.
  void check_indices() const {
    runs_.check("q_offsets");
    for (int64_t sequence = 0; sequence < sequences_; ++sequence) {
      if (k_starts_.present()) k_starts_.check("k_starts", 0, keys, sequence);
      if (k_lengths_.present()) k_lengths_.check("k_lengths", 0, keys, sequence);
      const Range live = keys_of(sequence);
      if (!page_table_.present() || live.size() == 0) continue;
      for (int64_t page = live.first / page_length_; page * page_length_ < live.end; ++page) {
        page_table_.check("page_table", 0, pages_ - 1, page, sequence);
      }
    }
  }

 private:
  Attention(const Call& call, const int64_t* q_shape, const int64_t* v_shape,
            const AicfAttentionAttr& attr)
      : q(Heads::of(&call.input(AICF_ATTENTION_Q))),
        k(Heads::of(&call.input(AICF_ATTENTION_K))),
        v(Heads::of(&call.input(AICF_ATTENTION_V))),
        mask(Heads::of(call.optional_input(AICF_ATTENTION_MASK))),
        out(Heads::of(&call.output())),
        sinks(Heads::of(call.optional_input(AICF_ATTENTION_SINKS))),
        q_heads(q_shape[1]),
        kv_heads(v_shape[1]),
        d(q_shape[3]),
        dv(v_shape[3]),
        batches(q_shape[0]),
        queries(q_shape[2]),
        keys(v_shape[2]),
        scale(std::isnan(attr.scale) ? 1 / std::sqrt(static_cast<double>(d)) : attr.scale),
        softcap(attr.softcap),
        k_starts_(call.optional_input(AICF_ATTENTION_K_STARTS)),
        k_lengths_(call.optional_input(AICF_ATTENTION_K_LENGTHS)),
        page_table_(call.optional_input(AICF_ATTENTION_PAGE_TABLE)),
        runs_(call.optional_input(AICF_ATTENTION_Q_OFFSETS), queries),
        is_ragged_(call.optional_input(AICF_ATTENTION_Q_OFFSETS) != nullptr),
        is_causal_(attr.causal != 0 || attr.window > 0),
        sequences_(v_shape[0]),
        pages_(v_shape[0]),
        page_length_(v_shape[2]) {
    if (page_table_.present()) {
      sequences_ = call.input(AICF_ATTENTION_PAGE_TABLE).shape[0];
      keys *= page_table_.columns();
    }
    window_ = attr.window > 0 ? std::min(attr.window, keys) : keys;
  }

  [[nodiscard]] AICF_HOST_DEVICE Range keys_of(int64_t sequence) const {
    const int64_t end = k_lengths_.present() ? Range{0, keys}.clamp(k_lengths_.at(sequence)) : keys;
    return {k_starts_.present() ? Range{0, end}.clamp(k_starts_.at(sequence)) : 0, end};
  }

  Indices k_starts_, k_lengths_, page_table_;
  Runs runs_;
  bool is_ragged_, is_causal_;
  int64_t sequences_, pages_, page_length_;
  int64_t window_ = 0;
};

}  // namespace aicf::sdk
