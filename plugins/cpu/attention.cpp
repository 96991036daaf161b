// Attention. A task takes some queries, with their heads that share a KV head, as the rows of a
// matrix. It walks the keys in blocks with an online softmax, one GEMM tile of rows at a time:
//
//   scores = q @ kᵀ ──scale, cap, mask, weigh──► weights        sums += weights @ v
//
// The lanes of a vector hold keys, and then a value's elements, so even a single row fills them.
// Blocks count from a sequence's first key, so a query has the same bits when decoded as in a
// prefill.
#include <aicf/sdk/attention.hpp>
#include <limits>
#include <numeric>

#include "variant.hpp"

namespace aicf::cpu {
namespace {

/// Of a task. They share the cost of transposing the keys, and fit the second-level cache.
constexpr int64_t kMostRows = 192;
/// Keys are fetched this far ahead, since the processor foresees neither pages nor long strides.
constexpr int64_t kLookAhead = 16;

Line line_of(const sdk::Heads& tensor, int64_t batch, int64_t head, int64_t token) {
  return Line::in(tensor.data, tensor.dtype, tensor.offset(batch, head, token),
                  tensor.element_stride);
}

/// How a call is cut into tasks, and what each thread needs to compute one.
template <class T>
struct Tasks {
  int64_t heads;    // of a task
  int64_t queries;  // likewise
  int64_t parts;    // of the heads that share a KV head
  int64_t blocks;   // of queries
  int64_t count;
  int64_t padded_dv;
  bool is_paged;
  /// One worker's buffers, in elements. Keys and values take turns in the last.
  int64_t q_size, sums_size, totals_size, columns_size, worker_size;
  int workers;

  Tasks(const sdk::Attention& call, const Loops<T>& loops, int threads)
      : padded_dv(sdk::round_up(call.dv, loops.tile_columns / 2)), is_paged(call.is_paged()) {
    constexpr double kWorkPerThread = 1 << 21;  // it takes a few times as long as waking one does
    constexpr double kRowsPerRead = 8;          // whose products take as long as reading the keys
    const auto rows_per_head = static_cast<double>(call.group() * call.queries);
    const double work =
        static_cast<double>(call.batches * call.kv_heads) * (rows_per_head + kRowsPerRead) *
        static_cast<double>(call.keys + kBlockKeys) * static_cast<double>(call.d + call.dv);
    workers = static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, threads));
    int64_t rows = kMostRows;
    cut(call, rows);
    while (count < workers && rows > 1) cut(call, rows /= 2);
    workers = static_cast<int>(std::min<int64_t>(workers, count));

    const auto whole_lines = [](int64_t size) {
      return sdk::round_up(size, 128 / int64_t{sizeof(T)});
    };
    rows = heads * std::min(queries, call.queries);
    q_size = whole_lines(rows * call.d);
    sums_size = whole_lines(rows * padded_dv);
    totals_size = whole_lines(rows * loops.lanes);
    columns_size = kBlockKeys * call.d;
    worker_size =
        q_size + sums_size + totals_size + columns_size + kBlockKeys * std::max(call.d, padded_dv);
  }

 private:
  void cut(const sdk::Attention& call, int64_t rows) {
    heads = std::min(call.group(), rows);
    queries = rows / heads;
    parts = sdk::ceil_div(call.group(), heads);
    blocks = call.blocks(queries);
    count = call.kv_heads * parts * blocks;
  }
};

template <class T>
class Task {
 public:
  /// Later queries come first, since under a causal mask they take longest.
  Task(const sdk::Attention& call, const Strips<T>& strips, const Tasks<T>& tasks, int64_t index,
       T* workspace)
      : call_(call),
        strips_(strips),
        block_(call.block(tasks.blocks - 1 - index % tasks.blocks, tasks.queries)),
        kv_head_(index / tasks.blocks / tasks.parts),
        padded_dv_(tasks.padded_dv),
        is_paged_(tasks.is_paged),
        q_(workspace),
        sums_(q_ + tasks.q_size),
        totals_(sums_ + tasks.sums_size),
        key_columns_(totals_ + tasks.totals_size),
        copies_(key_columns_ + tasks.columns_size) {
    const int64_t first = index / tasks.blocks % tasks.parts * tasks.heads;
    for (int64_t query = block_.queries.first; query < block_.queries.end; ++query) {
      const sdk::Range visible = call.visible(block_, query);
      for (int64_t head = first; head < std::min(first + tasks.heads, call.group()); ++head) {
        rows_[count_++] = {kv_head_ * call.group() + head, query, visible.first, visible.end,
                           kHidden};
      }
    }
  }

  void compute() {
    if (count_ == 0) return;
    for (int64_t row = 0; row < count_; ++row) start(row);
    const sdk::Range seen = seen_by({0, count_});
    for (int64_t key = seen.first - (seen.first - block_.keys.first) % kBlockKeys; key < seen.end;
         key += kBlockKeys) {
      add_block({key, std::min(key + kBlockKeys, seen.end)});
    }
    for (int64_t row = 0; row < count_; ++row) finish(row);
  }

 private:
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  struct Row {
    int64_t head, query;
    int64_t first_key, key_end;  // of those that it may see
    T max;
  };

  [[nodiscard]] Line line_at(const sdk::Heads& tensor, int64_t row) const {
    return line_of(tensor, block_.batch, rows_[row].head, rows_[row].query);
  }

  [[nodiscard]] sdk::Range seen_by(sdk::Range rows) const {
    return {rows_[rows.first].first_key, rows_[rows.end - 1].key_end};
  }

  void copy(Line line, int64_t length, T* out) const {
    for_each_strip(length, [&](int64_t first, int64_t count) {
      strips_.copy(line.from(first), count, out + first);
    });
  }

  /// A sink is the first score of its softmax.
  void start(int64_t row) {
    copy(line_at(call_.q, row), call_.d, q_ + row * call_.d);
    std::fill_n(sums_ + row * padded_dv_, padded_dv_, T{0});
    std::fill_n(totals_ + row * strips_.lanes, strips_.lanes, T{0});
    if (!call_.sinks.present()) return;
    copy(line_of(call_.sinks, 0, 0, 0).from(rows_[row].head), 1, &rows_[row].max);
    totals_[row * strips_.lanes] = 1;
  }

  [[nodiscard]] Line cached(const sdk::Heads& cache, int64_t key) const {
    const auto [batch, token] = call_.place_of(block_.sequence, key);
    return line_of(cache, batch, kv_head_, token);
  }

  /// Rows of k or v, each padded with zeros to `padded`. Those that are read only once stay where
  /// they lie, if they can.
  Rows<T> read(const sdk::Heads& cache, sdk::Range keys, int64_t length, int64_t padded,
               bool only_once) {
    const Line first = cached(cache, keys.first);
    if (only_once && length == padded && !is_paged_ && Strips<T>::is_native(first)) {
      return {static_cast<const T*>(first.data), cache.token_stride, keys.size(), padded};
    }
    for (int64_t i = 0; i < keys.size(); ++i) {
      const int64_t key = keys.first + i;
      if (key + kLookAhead < block_.keys.end)
        strips_.prefetch(cached(cache, key + kLookAhead), length);
      copy(cached(cache, key), length, copies_ + i * padded);
      std::fill(copies_ + i * padded + length, copies_ + (i + 1) * padded, T{0});
    }
    return {copies_, padded, keys.size(), padded};
  }

  void add_block(sdk::Range keys) {
    strips_.transpose(read(call_.k, keys, call_.d, call_.d, true), key_columns_);
    const Rows<T> values = read(call_.v, keys, call_.dv, padded_dv_, count_ <= strips_.tile_rows);
    for (int64_t first = 0; first < count_; first += strips_.tile_rows) {
      const sdk::Range tile{first, std::min(first + strips_.tile_rows, count_)};
      const sdk::Range seen{keys.clamp(seen_by(tile).first), keys.clamp(seen_by(tile).end)};
      if (seen.size() == 0) continue;
      score(tile);
      for (int64_t row = tile.first; row < tile.end; ++row) {
        hide(row, keys, scores_ + (row - first) * kBlockKeys);
      }
      for (int64_t row = tile.first; row < tile.end; ++row) {
        strips_.weigh(
            {&rows_[row].max, totals_ + row * strips_.lanes, sums_ + row * padded_dv_, padded_dv_},
            scores_ + (row - first) * kBlockKeys);
      }
      add_values(tile, values, {seen.first - keys.first, seen.end - keys.first});
    }
  }

  void score(sdk::Range tile) {
    for (int64_t i = 0; i < kBlockKeys; i += strips_.tile_columns) {
      strips_.multiply_part({.a = q_ + tile.first * call_.d,
                             .a_row_step = call_.d,
                             .a_depth_step = 1,
                             .b = key_columns_ + i,
                             .depth = call_.d,
                             .tile = scores_ + i,
                             .tile_row_step = kBlockKeys,
                             .accumulate = false,
                             .b_depth_step = kBlockKeys},
                            tile.size(), strips_.tile_columns);
    }
    const int64_t count = tile.size() * kBlockKeys;
    strips_.rescale(scores_, 0, static_cast<T>(call_.scale), scores_, count);
    if (call_.softcap != 0) strips_.soft_cap(scores_, static_cast<T>(call_.softcap), count);
  }

  void hide(int64_t row, sdk::Range keys, T* scores) const {
    if (call_.mask.present())
      apply_mask(line_at(call_.mask, row).from(keys.first), scores, keys.size());
    std::fill(scores, scores + (keys.clamp(rows_[row].first_key) - keys.first), kHidden);
    std::fill(scores + (keys.clamp(rows_[row].key_end) - keys.first), scores + kBlockKeys, kHidden);
  }

  void apply_mask(Line mask, T* scores, int64_t count) const {
    if (mask.dtype != AICF_BOOL) {
      T buffer[kBlockKeys];
      return strips_.combine(Combine::kAdd, scores, strips_.read(mask, count, buffer), scores,
                             count);
    }
    const auto* is_seen = static_cast<const uint8_t*>(mask.data);
    if (mask.stride == 1) return strips_.hide(is_seen, scores, count);
    for (int64_t i = 0; i < count; ++i) {
      if (is_seen[i * mask.stride] == 0) scores[i] = kHidden;
    }
  }

  /// `seen` counts from the block's first key.
  void add_values(sdk::Range tile, const Rows<T>& values, sdk::Range seen) {
    for (int64_t i = 0; i < padded_dv_; i += strips_.tile_columns) {
      strips_.multiply_part({.a = scores_ + seen.first,
                             .a_row_step = kBlockKeys,
                             .a_depth_step = 1,
                             .b = values.data + seen.first * values.step + i,
                             .depth = seen.size(),
                             .tile = sums_ + tile.first * padded_dv_ + i,
                             .tile_row_step = padded_dv_,
                             .accumulate = true,
                             .b_depth_step = values.step},
                            tile.size(), padded_dv_ - i);
    }
  }

  void finish(int64_t row) {
    const T* totals = totals_ + row * strips_.lanes;
    const T total = std::accumulate(totals, totals + strips_.lanes, T{0});
    T* sums = sums_ + row * padded_dv_;
    if (total == 0 || rows_[row].first_key == rows_[row].key_end) {
      std::fill_n(sums, call_.dv, T{0});
    } else {
      std::for_each_n(sums, call_.dv, [total](T& sum) { sum /= total; });
    }
    for_each_strip(call_.dv, [&](int64_t first, int64_t count) {
      strips_.write(sums + first, count, line_at(call_.out, row).from(first));
    });
  }

  const sdk::Attention& call_;
  const Strips<T>& strips_;
  sdk::Attention::Block block_;
  int64_t kv_head_;
  int64_t padded_dv_;
  bool is_paged_;
  T* q_;
  T* sums_;
  T* totals_;
  T* key_columns_;
  T* copies_;
  Row rows_[kMostRows];
  int64_t count_ = 0;  // of rows in use
  alignas(64) T scores_[kMostTileRows * kBlockKeys];
};

class Attention : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return with_strips(call, [&]<class T>(const Strips<T>& strips) -> uint64_t {
      const Tasks<T> tasks(sdk::Attention(call), strips, pool().size());
      return tasks.workers * tasks.worker_size * sizeof(T);
    });
  }

  void launch(const sdk::Call& call) const override {
    const sdk::Attention attention(call);
    attention.check_indices();
    with_strips(call, [&]<class T>(const Strips<T>& strips) {
      const Tasks<T> tasks(attention, strips, pool().size());
      pool().run(tasks.count, tasks.workers, [&](int64_t index, int worker) {
        T* own = static_cast<T*>(call.workspace()) + worker * tasks.worker_size;
        Task<T>(attention, strips, tasks, index, own).compute();
      });
    });
  }
};

}  // namespace

void add_attention(sdk::Plugin& plugin, const SharedMachine& machine) {
  plugin.add<Attention>(variant_info(*machine, "attention", sdk::kAttentionFeatures), machine);
}

}  // namespace aicf::cpu
