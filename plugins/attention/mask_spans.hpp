// What each row of a bool mask shows. Most masks show a query one run of keys: causal ones,
// windows, padding and packed sequences all do. A job then skips the tiles outside its rows' runs,
// and reads no element of the mask. It also runs on the host.
#pragma once

#include "jobs.hpp"

namespace aicf::attention {

/// The keys from the first that a row shows to its last, and how many of them it shows.
struct Span {
  Keys keys{INT32_MAX, 0};
  int shown = 0;

  /// Keys must come in rising order.
  AICF_HOST_DEVICE void show(int key) {
    keys = {std::min(keys.first, key), key + 1};
    ++shown;
  }
  [[nodiscard]] AICF_HOST_DEVICE bool has_holes() const { return shown < keys.end - keys.first; }
};

/// A span for each row of the mask. Rows that are broadcast share one.
class MaskSpans {
 public:
  MaskSpans() = default;

  /// `memory` has room for `count()` spans.
  explicit MaskSpans(const sdk::Attention& call, void* memory = nullptr)
      : spans_(static_cast<Span*>(memory)),
        batches_(call.mask.batch_stride == 0 ? 1 : static_cast<int>(call.batches)),
        heads_(call.mask.head_stride == 0 ? 1 : static_cast<int>(call.q_heads)),
        queries_(call.mask.token_stride == 0 ? 1 : static_cast<int>(call.queries)) {}

  [[nodiscard]] AICF_HOST_DEVICE bool present() const { return spans_ != nullptr; }
  [[nodiscard]] AICF_HOST_DEVICE int count() const { return batches_ * heads_ * queries_; }
  AICF_HOST_DEVICE Span& operator[](int index) const { return spans_[index]; }

  /// Where the row of a span starts in the mask.
  [[nodiscard]] AICF_HOST_DEVICE int64_t row_offset(const sdk::Heads& mask, int index) const {
    return mask.offset(index / queries_ / heads_, index / queries_ % heads_, index % queries_);
  }

  [[nodiscard]] AICF_HOST_DEVICE const Span& of(int batch, int head, int query) const {
    const int outer = std::min(batch, batches_ - 1) * heads_ + std::min(head, heads_ - 1);
    return spans_[outer * queries_ + std::min(query, queries_ - 1)];
  }

  /// Of every `step`th query of a job, from its `first`.
  [[nodiscard]] AICF_HOST_DEVICE Shown shown_to(const Job& job, int first, int step) const {
    Shown shown;
    const int queries = std::min(job.queries, queries_);
    const Span* spans = &of(job.batch, job.first_head, job.first_query);
    for (int heads = std::min(job.heads, heads_); heads > 0; --heads, spans += queries_) {
#ifdef __CUDA_ARCH__
#pragma unroll 1  // the producer has few registers
#endif
      for (int query = first; query < queries; query += step) {
        const Span span = spans[query];
        shown = {hull(shown.to_any, span.keys), overlap(shown.to_all, span.keys),
                 shown.has_holes || span.has_holes()};
      }
    }
    return shown;
  }

 private:
  Span* spans_ = nullptr;
  int batches_ = 0;
  int heads_ = 0;
  int queries_ = 0;
};

}  // namespace aicf::attention
