// Attention. A task takes a few queries, with all their heads that share a KV head, and walks the
// keys in blocks with an online softmax. Each query head is a lane, one column of a GEMM tile:
//
//   scores = k @ qᵀ ──scale, cap, mask, weigh──► weights        sums += vᵀ @ weights
//
// So keys and values are never transposed, and the softmax never crosses a vector. Blocks count
// from a sequence's first key, so a query has the same bits when decoded as in a prefill.
#include <aicf/sdk/attention.hpp>
#include <limits>

#include "variant.hpp"

namespace aicf::cpu {
namespace {

/// Whole tiles in every instruction set. Their weights and values fit the first-level cache.
constexpr int64_t kKeys = 48;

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
  /// One worker's buffers, in elements. Keys and values take turns in the last.
  int64_t q_size, scores_size, sums_size, worker_size;
  int workers;

  Tasks(const sdk::Attention& call, const Loops<T>& loops, int threads)
      : heads(std::min(call.group(), loops.tile_columns)),
        queries(loops.tile_columns / heads),
        parts(sdk::ceil_div(call.group(), heads)),
        blocks(call.blocks(queries)),
        count(call.kv_heads * parts * blocks),
        padded_dv(sdk::round_up(call.dv, loops.tile_rows)),
        q_size(call.d * loops.tile_columns),
        scores_size(kKeys * loops.tile_columns),
        sums_size(padded_dv * loops.tile_columns),
        worker_size(sdk::round_up(q_size + scores_size + sums_size +
                                      std::max(loops.tile_rows * call.d, kKeys * padded_dv),
                                  128 / int64_t{sizeof(T)})) {
    constexpr double kRowsPerWorker = 1 << 17;  // they take a few times as long as waking it does
    const double rows = static_cast<double>(count) * static_cast<double>(call.keys + 16) *
                        static_cast<double>(call.d + call.dv);
    const auto most = static_cast<double>(std::min<int64_t>(threads, count));
    workers = static_cast<int>(std::clamp(rows / kRowsPerWorker, 1.0, most));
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
        q_(workspace),
        scores_(q_ + tasks.q_size),
        sums_(scores_ + tasks.scores_size),
        copies_(sums_ + tasks.sums_size) {
    const int64_t first = index / tasks.blocks % tasks.parts * tasks.heads;
    for (int64_t query = block_.queries.first; query < block_.queries.end; ++query) {
      for (int64_t head = first; head < std::min(first + tasks.heads, call.group()); ++head) {
        lanes_[count_++] = {kv_head_ * call.group() + head, query, call.visible(block_, query)};
      }
    }
    const bool is_narrow = count_ <= strips.narrow_columns;
    width_ = is_narrow ? strips.narrow_columns : strips.tile_columns;
    multiply_ = is_narrow ? strips.multiply_narrow : strips.multiply_panels;
  }

  void compute() {
    if (count_ == 0) return;
    start();
    const sdk::Range seen{lanes_[0].visible.first, lanes_[count_ - 1].visible.end};
    for (int64_t key = seen.first; key < seen.end;) {
      const sdk::Range keys{key, seen.clamp(key + kKeys - (key - block_.keys.first) % kKeys)};
      score(keys);
      for (int64_t lane = 0; lane < count_; ++lane) hide(lane, keys);
      strips_.weigh({width_, max_, total_, sums_, call_.dv}, scores_, keys.size());
      add_values(keys);
      key = keys.end;
    }
    for (int64_t lane = 0; lane < count_; ++lane) finish(lane);
  }

 private:
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  struct Lane {
    int64_t head, query;
    sdk::Range visible;
  };

  [[nodiscard]] Line line_at(const sdk::Heads& tensor, int64_t lane) const {
    return line_of(tensor, block_.batch, lanes_[lane].head, lanes_[lane].query);
  }

  /// A sink is the first score of its softmax.
  void start() {
    std::fill_n(q_, call_.d * width_, T{0});
    std::fill_n(sums_, padded_dv_ * width_, T{0});
    std::fill_n(max_, width_, kHidden);
    std::fill_n(total_, width_, T{0});
    StripBuffer<T> buffer;
    for (int64_t lane = 0; lane < count_; ++lane) {
      for_each_strip(call_.d, [&](int64_t first, int64_t count) {
        const T* values = strips_.read(line_at(call_.q, lane).from(first), count, buffer.values);
        for (int64_t i = 0; i < count; ++i) q_[(first + i) * width_ + lane] = values[i];
      });
      if (!call_.sinks.present()) continue;
      strips_.copy(line_of(call_.sinks, 0, 0, 0).from(lanes_[lane].head), 1, max_ + lane);
      total_[lane] = 1;
    }
  }

  /// Copies rows of k or v, and pads each with zeros to `step`.
  void copy(const sdk::Heads& cache, sdk::Range keys, int64_t length, int64_t step) {
    for (int64_t key = keys.first; key < keys.end; ++key) {
      const auto [batch, token] = call_.place_of(block_.sequence, key);
      const Line line = line_of(cache, batch, kv_head_, token);
      T* row = copies_ + (key - keys.first) * step;
      for_each_strip(length, [&](int64_t first, int64_t count) {
        strips_.copy(line.from(first), count, row + first);
      });
      std::fill(row + length, row + step, T{0});
    }
  }

  void score(sdk::Range keys) {
    const int64_t d = call_.d;
    for (int64_t key = keys.first; key < keys.end; key += strips_.tile_rows) {
      const sdk::Range tile{key, keys.clamp(key + strips_.tile_rows)};
      copy(call_.k, tile, d, d);
      std::fill(copies_ + tile.size() * d, copies_ + strips_.tile_rows * d, T{0});
      multiply_({copies_, d, 1, q_, d, scores_ + (key - keys.first) * width_, width_, false});
    }
    const int64_t count = keys.size() * width_;
    strips_.rescale(scores_, 0, static_cast<T>(call_.scale), scores_, count);
    if (call_.softcap != 0) strips_.soft_cap(scores_, static_cast<T>(call_.softcap), count);
  }

  void hide(int64_t lane, sdk::Range keys) {
    T* const scores = scores_ + lane;
    const int64_t step = width_;
    if (call_.mask.present()) {
      const Line mask = line_at(call_.mask, lane).from(keys.first);
      if (mask.dtype == AICF_BOOL) {
        const auto* attends = static_cast<const uint8_t*>(mask.data);
        for (int64_t i = 0; i < keys.size(); ++i) {
          if (attends[i * mask.stride] == 0) scores[i * step] = kHidden;
        }
      } else {
        T buffer[kKeys];
        const T* added = strips_.read(mask, keys.size(), buffer);
        for (int64_t i = 0; i < keys.size(); ++i) scores[i * step] += added[i];
      }
    }
    const sdk::Range visible = lanes_[lane].visible;
    for (int64_t key = keys.first; key < keys.clamp(visible.first); ++key) {
      scores[(key - keys.first) * step] = kHidden;
    }
    for (int64_t key = keys.clamp(visible.end); key < keys.end; ++key) {
      scores[(key - keys.first) * step] = kHidden;
    }
  }

  void add_values(sdk::Range keys) {
    copy(call_.v, keys, call_.dv, padded_dv_);
    for (int64_t i = 0; i < padded_dv_; i += strips_.tile_rows) {
      multiply_(
          {copies_ + i, 1, padded_dv_, scores_, keys.size(), sums_ + i * width_, width_, true});
    }
  }

  void finish(int64_t lane) {
    const T total = total_[lane];
    StripBuffer<T> buffer;
    for_each_strip(call_.dv, [&](int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        buffer.values[i] = total == 0 ? 0 : sums_[(first + i) * width_ + lane] / total;
      }
      strips_.write(buffer.values, count, line_at(call_.out, lane).from(first));
    });
  }

  const sdk::Attention& call_;
  const Strips<T>& strips_;
  sdk::Attention::Block block_;
  int64_t kv_head_;
  int64_t padded_dv_;
  T* q_;
  T* scores_;
  T* sums_;
  T* copies_;
  Lane lanes_[kMostTileColumns];
  int64_t count_ = 0;  // of lanes in use
  int64_t width_;
  void (*multiply_)(const Panels<T>& panels);
  T max_[kMostTileColumns];
  T total_[kMostTileColumns];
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
